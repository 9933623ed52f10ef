import { Controller, Get, Headers, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { createHash } from 'node:crypto';
import { visibleSkills, type Caller } from '../../calls/call.js';
import { Catalog } from '../../catalog/catalog.js';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { perSnapshot, type Snapshot } from '../../catalog/snapshot.js';
import { stringifyJson } from '../../platform/json/json.js';
import { perObject } from '../../platform/memo.js';
import { VERSION } from '../../platform/version.js';
import { A2A_PATH } from '../../identity/resources.js';
import { Public } from '../../platform/http/routes.js';
import { hiddenSkills } from '../../rules/hiding.js';
import { capabilitiesOf } from '../../upstreams/protocols.js';
import type { A2aVersion } from '../../wire/a2a/shapes.js';
import { schemesInV1, securityOf } from './card-security.js';

const INPUT_SCHEMAS = 'urn:ostiary:input-schemas';
const [TEXT, DATA, ANY_FILE] = ['text/plain', 'application/json', '*/*'];

function inputModesOf(skill: SkillConfig): string[] {
  const { fileTypes } = capabilitiesOf(skill);
  return [...new Set([...(skill.inputSchema ? [] : [TEXT]), DATA, ...fileTypes])];
}

function inputModesOfAny(skills: SkillConfig[]): string[] {
  // A card must name at least one mode.
  return skills.length > 0 ? [...new Set(skills.flatMap(inputModesOf))] : [TEXT, DATA];
}

const inputModesOfAll = perSnapshot(({ skills }) => inputModesOfAny([...skills.values()]));

const isOffered = (skill: SkillConfig): boolean => !capabilitiesOf(skill).isMcpOnly;
const isPublic = (skill: SkillConfig): boolean =>
  isOffered(skill) && (skill.public ?? !skill.isImported);

export const offersStreaming = perSnapshot(({ skills }) => {
  return [...skills.values()].some((skill) => skill.background);
});

function describeSkill(skill: SkillConfig) {
  const { id, title = id, description = title, tags, examples } = skill;
  return {
    id,
    name: title,
    description,
    tags: tags.length > 0 ? tags : [id],
    examples: examples.length > 0 ? examples : undefined,
    inputModes: inputModesOf(skill),
  };
}

/** One card for clients of both versions, less its skills. It shows nothing of where they live. */
function describeGateway(snapshot: Snapshot) {
  const { name, description } = snapshot;
  const url = snapshot.publicUrl + A2A_PATH;
  return {
    name,
    description: description ?? `${name}. Choose a skill with message.metadata.skillId.`,
    version: VERSION,
    url,
    protocolVersion: '0.3.0',
    preferredTransport: 'JSONRPC',
    supportedInterfaces: ['1.0', '0.3'].map((protocolVersion) => ({
      url,
      protocolBinding: 'JSONRPC',
      protocolVersion,
    })),
    capabilities: {
      streaming: offersStreaming(snapshot),
      pushNotifications: false,
      extendedAgentCard: true,
    },
    supportsAuthenticatedExtendedCard: true,
    ...securityOf(snapshot),
    defaultInputModes: inputModesOfAll(snapshot),
    // A skill of any protocol may answer with a file.
    defaultOutputModes: [TEXT, DATA, ANY_FILE],
  };
}

/** The card without 0.3's fields, which a strict reader of 1.0 refuses. */
function describeGatewayInV1(snapshot: Snapshot) {
  const { url, protocolVersion, preferredTransport, ...rest } = describeGateway(snapshot);
  const { supportsAuthenticatedExtendedCard, security, securitySchemes, ...card } = rest;
  return { ...card, securitySchemes: schemesInV1(securitySchemes) };
}

// One copy of the bytes, however many clients are slow to read it.
const publicCard = perSnapshot((snapshot) => {
  const hidden = hiddenSkills(snapshot).ids;
  const listed = [...snapshot.skills.values()].filter(
    (skill) => isPublic(skill) && !hidden.has(skill.id),
  );
  const card = {
    ...describeGateway(snapshot),
    defaultInputModes: inputModesOfAny(listed),
    skills: listed.map(describeSkill),
  };
  const bytes = Buffer.from(JSON.stringify(card));
  return { bytes, etag: `"${createHash('sha256').update(bytes).digest('base64url')}"` };
});

/** These skills' part of the extended card, as JSON. With a large import that is megabytes. */
function shareOf(skills: SkillConfig[]) {
  const described = skills.map((skill) =>
    stringifyJson({ ...describeSkill(skill), inputSchema: skill.inputSchema }),
  );
  const schemas = skills.flatMap(({ id, inputSchema }) =>
    inputSchema ? `${JSON.stringify(id)}:${stringifyJson(inputSchema)}` : [],
  );
  return { skills: Buffer.from(described.join()), schemas: Buffer.from(schemas.join()) };
}
type Share = ReturnType<typeof shareOf>;

const pools = perSnapshot(({ skills }) => {
  const all = [...skills.values()].filter(isOffered);
  const names = [...new Set(all.map(({ pool }) => pool))];
  return names.map((name) => all.filter(({ pool }) => pool === name));
});
const shareOfPool = perObject(shareOf);
const shareOfSkill = perObject((skill: SkillConfig) => shareOf([skill]));

/** A caller who sees whole pools gets one cached buffer for each pool, not one for each skill. */
function sharesFor(caller: Caller): Share[] {
  const visible = new Set(visibleSkills(caller, 'tool').filter(isOffered));
  const whole = pools(caller.snapshot).filter((pool) => pool.every((skill) => visible.has(skill)));
  const isAllInPools = whole.flat().length === visible.size;
  return isAllInPools ? whole.map(shareOfPool) : [...visible].map(shareOfSkill);
}

function commaSeparated(shares: Buffer[]): (string | Buffer)[] {
  return shares
    .filter(({ length }) => length > 0)
    .flatMap((share) => [',', share])
    .slice(1);
}

/** An object's JSON without its closing brace, so that more members can follow. */
const leftOpen = (object: object): string => JSON.stringify(object).slice(0, -1);

/**
 * The JSON, in pieces, of a card with the skills that the caller may use and their input schemas.
 * An extension repeats the schemas: clients that read a card into A2A's types drop unknown fields.
 */
export function extendedCard(caller: Caller, version: A2aVersion): (string | Buffer)[] {
  const shares = sharesFor(caller);
  const skills = commaSeparated(shares.map((share) => share.skills));
  const schemas = commaSeparated(shares.map((share) => share.schemas));
  const describe = version.number === '1.0' ? describeGatewayInV1 : describeGateway;
  const { capabilities, ...card } = describe(caller.snapshot);
  const about = {
    uri: INPUT_SCHEMAS,
    description: "The JSON Schema of each skill's data part, by id.",
  };
  return [
    `${leftOpen(card)},"skills":[`,
    ...skills,
    `],"capabilities":${leftOpen(capabilities)},"extensions":[${leftOpen(about)},"params":{`,
    ...schemas,
    '}}]}}',
  ];
}

@Controller('.well-known')
export class AgentCardController {
  constructor(private readonly catalog: Catalog) {}

  @Public()
  @Get(['agent-card.json', 'agent.json'])
  show(@Res() reply: FastifyReply, @Headers('if-none-match') known = ''): void {
    const { bytes, etag } = publicCard(this.catalog.current);
    reply.headers({ etag, 'cache-control': 'public, max-age=60' });
    // This finds the tag in a list too, and after a proxy has made it weak.
    if (known === '*' || known.includes(etag)) void reply.code(304).send();
    else void reply.type('application/json; charset=utf-8').send(bytes);
  }
}
