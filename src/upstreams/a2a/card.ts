import { z } from 'zod';
import type { A2aVersion } from '../../wire/a2a/shapes.js';
import { A2A_03 } from '../../wire/a2a/v03.js';
import { A2A_10 } from '../../wire/a2a/v1.js';
import { listOf, optional } from '../../wire/parts.js';
import { pathOf, type Exchange } from '../transport/exchange.js';
import { shortened, SkillFailure } from '../failure.js';
import { boundedId, unexpectedStatus, type Reply } from '../transport/reply.js';

/** What an agent's card says about calling it. */
interface Offered {
  name: string;
  version: A2aVersion;
  endpoint: URL;
  tenant?: string;
  streams: boolean;
}

export interface Agent extends Offered {
  /** Where calls go, on the origin of `url`: no card can send the skill's headers anywhere else. */
  path: string;
}

const MAX_NAME_LENGTH = 200;
const CARD_PATHS = ['/.well-known/agent-card.json', '/.well-known/agent.json'];
const CARD_FILE = /(\/\.well-known\/[^/]+|\/[^/]*\.json|\/(agent[-_.]?)?card)$/i;
// What a URL parser leaves alone, but a proxy or a servlet container takes for "..".
const HIDDEN_PARENT = /(\/|%2f|%5c)(\.|%2e){2}($|[/;]|%2f|%5c)/i;

const text = optional(z.string());
const cardSchema = z.object({
  name: text,
  capabilities: optional(z.object({ streaming: optional(z.boolean()) })),
  supportedInterfaces: optional(
    listOf(z.object({ url: text, protocolBinding: text, protocolVersion: text, tenant: text })),
  ),
  url: text,
  preferredTransport: text,
  additionalInterfaces: optional(listOf(z.object({ url: text, transport: text }))),
});

type Card = z.output<typeof cardSchema>;
type Offer = Partial<NonNullable<Card['supportedInterfaces']>[number]>;

function offersIn(card: Card): Offer[] {
  const preferred = { url: card.url, transport: card.preferredTransport ?? 'JSONRPC' };
  const of03 = [preferred, ...(card.additionalInterfaces ?? [])].map(({ url, transport }) => {
    return { url, protocolBinding: transport, protocolVersion: '0.3' };
  });
  return [...(card.supportedInterfaces ?? []), ...of03];
}

function agentOf(card: Card, base: URL): Offered | undefined {
  for (const { url, protocolBinding, protocolVersion = '', tenant } of offersIn(card)) {
    const version = [A2A_10, A2A_03].find(({ number }) => protocolVersion.startsWith(number));
    const endpoint = url ? URL.parse(url, base.href) : null;
    if (!version || !endpoint || protocolBinding?.toUpperCase() !== 'JSONRPC') continue;
    boundedId("agent's address", url);
    return {
      name: shortened(card.name ?? 'an agent', MAX_NAME_LENGTH),
      version,
      endpoint,
      tenant: boundedId('tenant', tenant || undefined),
      streams: card.capabilities?.streaming ?? false,
    };
  }
  return undefined;
}

function agentIn(reply: Reply, base: URL): Offered | SkillFailure {
  if (!reply.isOk) {
    const { message, cause } = unexpectedStatus(reply);
    return new SkillFailure(`no agent card: ${message}`).withCause(cause);
  }
  const card = cardSchema.safeParse(reply.jsonIfAny()).data;
  if (!card) return new SkillFailure('the agent card is missing or malformed');
  const agent = agentOf(card, base);
  return agent ?? new SkillFailure('the agent card offers no JSON-RPC interface of A2A 0.3 or 1.0');
}

const folderOf = (url: URL): string => url.pathname.replace(/\/+$/, '');

/** Where a card may be: below the url, at the root of its host, or at the url itself. */
function cardPlaces(url: URL): { path: string; place: 'below' | 'root' | 'itself' }[] {
  const folder = folderOf(url);
  const itself = { path: pathOf(url), place: 'itself' } as const;
  if (folder.endsWith('.json')) return [itself];
  const below = CARD_PATHS.map(
    (path) => ({ path: folder + path + url.search, place: 'below' }) as const,
  );
  const atRoot = CARD_PATHS.map((path) => ({ path, place: 'root' }) as const);
  return folder === '' ? [...below, itself] : [...below, ...atRoot, itself];
}

/** Finds the card of a `url` that is the card's own, the agent's base, or its endpoint. */
export async function findAgent(exchange: Exchange): Promise<Agent> {
  const { url } = exchange.destination;
  const folder = folderOf(url);
  const headers = { accept: 'application/json', 'a2a-version': A2A_10.number };
  let firstFailure: SkillFailure | undefined;

  for (const { path, place } of cardPlaces(url)) {
    const reply = await exchange.send({ method: 'GET', path, headers });
    if (reply.status === 404 || reply.status === 405) continue;
    const agent = agentIn(reply, url);
    // Many hosts answer an unknown path with a page or a 403, so the search goes on.
    if (agent instanceof SkillFailure) {
      firstFailure ??= agent;
      continue;
    }
    // The card at the root may be that of another agent on the same host.
    if (place === 'root' && folderOf(agent.endpoint) !== folder) continue;
    const home = place === 'itself' ? folder.replace(CARD_FILE, '') : folder;
    return { ...agent, path: callPath(agent.endpoint, url, home) };
  }
  throw firstFailure ?? new SkillFailure('no agent card was found for this url');
}

/** The path and query of a call. `home` is the folder in which the agent was found. */
function callPath(endpoint: URL, url: URL, home: string): string {
  const path = endpoint.origin === url.origin ? endpoint.pathname : within(home, endpoint.pathname);
  const isConfigured = (pair: string): boolean =>
    [...new URLSearchParams(pair).keys()].some((name) => url.searchParams.has(name));
  const cardsOwn = endpoint.search
    .slice(1)
    .split('&')
    .filter((pair) => !isConfigured(pair));
  const query = [...cardsOwn, url.search.slice(1)].filter(Boolean).join('&');
  return query ? `${path}?${query}` : path;
}

/**
 * An agent that names another origin is behind a proxy, whose root may belong to another service.
 * So its path goes under `home`, without repeating the segments where the two overlap.
 */
function within(home: string, path: string): string {
  const segments = home.split('/').slice(1);
  const ends = segments.map((_, start) => `/${segments.slice(start).join('/')}`);
  const shared = ends.find((end) => `${path}/`.startsWith(`${end}/`)) ?? '';
  const below = path.slice(shared.length);
  if (HIDDEN_PARENT.test(below)) throw new SkillFailure("the agent card's address has .. in it");
  return home + below;
}
