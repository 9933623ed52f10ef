// Warnings about settings that are valid but probably mistakes. `check` and `serve` print them.

import { TOTAL } from '../../contract/limits.js';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import type { SettingProblem } from '../../platform/validation.js';
import { authWarnings } from './auth-warnings.js';
import { budgetWarnings } from './budget-warnings.js';
import { exchangeWarnings } from './exchange-warnings.js';
import { ruleWarnings } from './rule-warnings.js';
import { PLACEHOLDER } from '../file/placeholders.js';
import type { ConfigFile } from '../file/read-file.js';
import { inConfiguredType } from '../file/rest-request.js';
import type { ServiceEntry } from '../file/service-schema.js';
import type { SkillConfig } from '../file/skill-schema.js';

// MCP allows more, but the model APIs that clients pass tools on to do not.
const TOOL_NAME = /^[A-Za-z0-9_-]{1,64}$/;
// :id, <id> and {{id}}, as Express, Flask and Postman write a field.
const FOREIGN_FIELD = /(?<=[/=])(?::|<(?:\w+:)?|\{\{ *)([a-z_]\w*)(?:>| *\}\})?(?=[/?&.]|$)/i;
const NAME_IN_BRACES = /(?<!\$)\{+ *[a-z_][\w.]* *\}+/i;

const words = (text: string): Set<string> => new Set(text.trim().split(/\s+/));
const HOLD_SCHEMAS = words(`
  items prefixItems additionalItems unevaluatedItems contains additionalProperties
  unevaluatedProperties propertyNames allOf anyOf oneOf not if then else contentSchema`);
const NAME_SCHEMAS = words('properties patternProperties dependentSchemas $defs definitions');
const OTHER_KEYWORDS = words(`
  $schema $id $ref $anchor $dynamicRef $dynamicAnchor $comment $vocabulary type enum const format
  multipleOf maximum minimum exclusiveMaximum exclusiveMinimum maxLength minLength pattern maxItems
  minItems uniqueItems maxContains minContains maxProperties minProperties required dependencies
  dependentRequired title description default examples deprecated readOnly writeOnly
  contentEncoding contentMediaType formatMinimum formatMaximum formatExclusiveMinimum
  formatExclusiveMaximum nullable example discriminator externalDocs xml`);

function schemaSlips(schema: unknown, path: string[]): SettingProblem[] {
  if (Array.isArray(schema))
    return schema.flatMap((each, at) => schemaSlips(each, [...path, `${at}`]));
  if (!isJsonObject(schema)) return [];
  return Object.entries(schema).flatMap(([keyword, value]) => {
    const place = [...path, keyword];
    if (HOLD_SCHEMAS.has(keyword)) return schemaSlips(value, place);
    if (NAME_SCHEMAS.has(keyword) && isJsonObject(value)) {
      return Object.entries(value).flatMap(([name, each]) => schemaSlips(each, [...place, name]));
    }
    const message = keywordSlip(schema, keyword);
    return message ? [{ path: place, message }] : [];
  });
}

function keywordSlip(schema: JsonObject, keyword: string): string | undefined {
  if (!OTHER_KEYWORDS.has(keyword) && !keyword.startsWith('x-')) {
    return 'is not a JSON Schema keyword, so it checks nothing. Is it misspelt, or indented wrongly?';
  }
  const { type, properties } = schema;
  const values = [schema[keyword]].flat();
  if (keyword === 'enum' || keyword === 'const') {
    const odd = values.find((value) => typeof value === 'number' || typeof value === 'boolean');
    if (type !== 'string' || odd === undefined) return undefined;
    return `YAML reads ${odd} as a ${typeof odd}, which no string matches. Put it in quotes`;
  }
  if (keyword !== 'required' || !isJsonObject(properties)) return undefined;
  const unlisted = values.find((name) => !Object.hasOwn(properties, String(name)));
  return unlisted === undefined ? undefined : `${JSON.stringify(unlisted)} is not in properties`;
}

function unfilledField(text: string, path: string[]): SettingProblem[] {
  const [written] = NAME_IN_BRACES.exec(text.replace(PLACEHOLDER, '')) ?? [];
  const message =
    `${written} is sent as it stands. A variable is \${NAME}, and only a rest skill's url ` +
    'has fields beside {caller.*} and {task.id}';
  return written ? [{ path, message }] : [];
}

function headerSlips(headers: Record<string, string> = {}, path: string[]): SettingProblem[] {
  return Object.entries(headers).flatMap(([name, value]) =>
    unfilledField(value, [...path, 'headers', name]),
  );
}

function skillSlips(skill: SkillConfig): SettingProblem[] {
  const { id, mcpName = id, url, headers, inputSchema, service } = skill;
  const path = ['skills', id];
  const slips = [
    ...schemaSlips(inputSchema, [...path, 'inputSchema']),
    ...headerSlips(headers, path),
  ];
  if (service.protocol !== 'rest') slips.push(...unfilledField(url, [...path, 'url']));
  if (!TOOL_NAME.test(mcpName)) {
    const message =
      `many MCP clients refuse a tool name like "${mcpName}". ` +
      'Set mcpName to at most 64 of A-Z, a-z, 0-9, _ and -';
    slips.push({ path, message });
  }
  const [written, name] = FOREIGN_FIELD.exec(url) ?? [];
  if (written) {
    const message = `${written} is sent as it stands. For a rest skill's field, write {${name}}`;
    slips.push({ path: [...path, 'url'], message });
  }
  return slips;
}

function serviceSlips([id, { headers, skills }]: [string, ServiceEntry]): SettingProblem[] {
  const overrides = [...skills].flatMap(([name, keys]) => {
    const path = ['services', id, 'skills', name];
    return [
      ...schemaSlips(keys.inputSchema, [...path, 'inputSchema']),
      ...headerSlips(keys.headers, path),
    ];
  });
  return [...headerSlips(headers, ['services', id]), ...overrides];
}

/** One warning for each service, however many of its operations are concerned. */
function unusedContentTypes(skills: SkillConfig[]): SettingProblem[] {
  const messages = new Map<string, string>();
  for (const skill of skills) {
    const body = skill.request?.body;
    if (!body || inConfiguredType(body, skill)) continue;
    const example = `${skill.id} sends its body as ${body.type}`;
    messages.set(skill.service.id, `the Content-Type does not suit every operation; ${example}`);
  }
  return [...messages].map(([id, message]) => ({ path: ['services', id, 'headers'], message }));
}

function unusedPools({ settings }: ConfigFile, skills: SkillConfig[]): SettingProblem[] {
  const used = new Set(skills.map(({ pool }) => pool));
  const message = `no skill uses this pool, so it gives nothing; they use ${[...used].join(', ')}`;
  return [...settings.plans].flatMap(([plan, pools]) =>
    [...pools.keys()]
      .filter((pool) => pool !== TOTAL && !used.has(pool))
      .map((pool) => ({ path: ['plans', plan, pool], message })),
  );
}

export function warningsAbout(file: ConfigFile, skills: SkillConfig[]): SettingProblem[] {
  return [
    ...file.warnings,
    ...authWarnings(file),
    ...unusedPools(file, skills),
    ...unusedContentTypes(skills),
    ...exchangeWarnings(file.settings, skills),
    ...budgetWarnings(file.settings, skills),
    ...ruleWarnings(file.settings.rules, skills),
    ...[...file.settings.skills.values()].flatMap(skillSlips),
    ...[...file.settings.services].flatMap(serviceSlips),
  ];
}
