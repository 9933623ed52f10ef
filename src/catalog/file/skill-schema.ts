import { z } from 'zod';
import { costSchema } from '../../contract/costs.js';
import { TOTAL } from '../../contract/limits.js';
import { complainTo, oneOrMore } from '../../contract/schemas/common.js';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { HEADER_NAME } from '../../wire/mcp/requests.js';
import { withMarks } from '../annotations.js';
import type { Definition, PromptOffer, ResourceOffer } from '../lock/definitions.js';
import { patternProblem, schemaProblem } from '../json-schema/input-schema.js';
import { onlyForHeaders, placeholderProblem } from './placeholders.js';
import { count, duration, flag, httpUrl, name, section, text, words } from './values.js';

const FRAMING_HEADERS = /^(content-length|transfer-encoding|connection|keep-alive|upgrade|expect)$/;

const replyHeaderName = text.toLowerCase().regex(HEADER_NAME, 'expected an HTTP header name');

const headerName = replyHeaderName.refine(
  (header) => !FRAMING_HEADERS.test(header),
  'the gateway sets this header itself',
);

const headerValue = text
  .regex(/^[\t\x20-\x7e]*$/, 'expected one line of ASCII text')
  .superRefine((value, context) => {
    const problem = placeholderProblem(value);
    if (problem) context.addIssue(problem);
  });

const inputSchema = z
  .custom<JsonObject>(
    (schema) => isJsonObject(schema) && schema.type === 'object',
    'expected a JSON Schema with type: object',
  )
  .superRefine((schema, context) => {
    const problem = schemaProblem(schema) ?? patternProblem(schema);
    if (problem) context.addIssue(`expected a valid JSON Schema: ${problem}`);
  });

const skillUrl = httpUrl.refine(
  (url) => !/^[^/]*\/\/[^/?#]*@/.test(url),
  'expected a URL without credentials; put them in headers',
);

const oauth = section({
  tokenUrl: httpUrl.describe("The issuer's token endpoint."),
  clientId: text.describe("The gateway's client id there."),
  clientSecret: text.describe("That client's secret."),
  scope: words(text).optional().describe('The scopes to ask for.'),
  audience: text.optional().describe('Sent to the issuer as `audience`.'),
  resource: text.optional().describe('Sent to the issuer as `resource`.'),
  exchange: flag
    .optional()
    .describe("Trades each caller's own token for the service's (RFC 8693)."),
  issuer: httpUrl
    .optional()
    .describe('The `auth.issuer` whose tokens are exchanged. Required if there are several.'),
});

export type OAuthConfig = z.output<typeof oauth>;

export const skillSchema = section({
  url: skillUrl.describe("The service's address, which callers never see."),
  protocol: text
    .toLowerCase()
    .pipe(z.enum(['http', 'rest', 'a2a', 'mcp']))
    .default('http')
    .describe('How the gateway speaks to the service.'),
  pool: name
    .refine((pool) => pool !== TOTAL, `expected another name; ${TOTAL} holds limits across pools`)
    .default('default')
    .describe('The pool that its calls draw on. Some plan must have it.'),
  cost: costSchema.optional().describe('What a call is charged.'),
  billRejections: flag.default(false).describe('Bills a rejection even if it reports no quantity.'),
  public: flag
    .optional()
    .describe('Lists it on the public agent card. Default: true, unless it is imported.'),
  description: text.optional().describe('What it does, for the agent card and the MCP tool.'),
  tags: oneOrMore(text).default([]).describe('Its tags on the agent card.'),
  examples: oneOrMore(text).default([]).describe('Sample requests for the agent card.'),
  timeout: duration('1ms', '24h').default(60_000).describe('How long the whole exchange may take.'),
  retention: duration('1s', '100y', 'none')
    .optional()
    .describe('How long its tasks are kept. `none` stores no content. Default: `retention.tasks`.'),
  maxInFlight: count.default(256).describe('How many calls may run at once on one replica.'),
  headers: z
    .record(headerName, headerValue)
    .default({})
    .describe('Headers to send. Like `url`, they may name the caller.'),
  oauth: oauth.optional().describe('How to get a token to send to the service.'),
  replyHeaders: words(replyHeaderName)
    .default([])
    .describe("The reply's headers to pass on to the caller."),
  background: flag.default(false).describe('Lets callers poll, stream and cancel long work.'),
  readOnly: flag
    .optional()
    .describe("Whether it changes nothing. Replaces the MCP tool's `readOnlyHint`."),
  destructive: flag
    .optional()
    .describe("Whether it may delete or overwrite. Replaces the MCP tool's `destructiveHint`."),
  inputSchema: inputSchema.optional().describe('A JSON Schema that the data part must match.'),
  mcpName: name.optional().describe('Its name as an MCP tool. Default: its id.'),
  method: text
    .toUpperCase()
    .pipe(z.enum(['GET', 'POST', 'PUT', 'PATCH', 'DELETE']))
    .optional()
    .describe('With `rest`, the HTTP method. Default: POST.'),
  query: words(text).optional().describe('With `rest`, the fields that go in the query string.'),
  tool: text.optional().describe('With `mcp`, the tool to call.'),
  toolErrors: text
    .toLowerCase()
    .pipe(z.enum(['fault', 'rejection']))
    .optional()
    .describe(
      "With `mcp`, whether a tool's error is hidden (`fault`) or shown (`rejection`). Default: shown, unless it reveals the service's internals.",
    ),
}).superRefine((skill, context) => {
  const complain = complainTo(context);
  if (skill.method && skill.protocol !== 'rest') complain('method', 'needs protocol: rest');
  if (skill.query && skill.protocol !== 'rest') complain('query', 'needs protocol: rest');
  if (skill.tool && skill.protocol !== 'mcp') complain('tool', 'needs protocol: mcp');
  if (skill.toolErrors && skill.protocol !== 'mcp') complain('toolErrors', 'needs protocol: mcp');
  if (!skill.tool && skill.protocol === 'mcp') complain('tool', 'expected the name of a tool');
  if (/^[^/]*\/\/[^/]*\{/.test(skill.url)) complain('url', 'expected {field} in the path only');
  const unfillable =
    onlyForHeaders(skill.url) ??
    placeholderProblem(skill.url, { withFields: skill.protocol === 'rest' });
  if (unfillable) complain('url', unfillable);
  if (skill.oauth && skill.headers.authorization) {
    complain('oauth', 'sets the Authorization header; expected none in headers');
  }
});

type SkillKeys = z.output<typeof skillSchema>;

/**
 * The settings of a service, which all of its skills share. With `command`, `url` is `stdio:`.
 * Until the lock supplies a default base URL, it is the OpenAPI document's own.
 */
export interface ServiceConfig extends Pick<
  SkillKeys,
  'url' | 'protocol' | 'maxInFlight' | 'timeout' | 'oauth'
> {
  id: string;
  /** The service's own. A skill may have more. */
  headers: SkillKeys['headers'];
  /** The URL or absolute path of its OpenAPI document. */
  openapi?: string;
  /** A stdio MCP server's program and arguments. */
  command?: string[];
  /** The variables that `command` gets. */
  env?: Record<string, string>;
  /** Whether one process of `command` serves all callers. */
  shared?: boolean;
  /** Where `command` runs. */
  folder?: string;
  /** An MCP server's own instructions, from the lock. */
  instructions?: string;
  /** Whether an MCP server completes the arguments of its prompts and templates. */
  completes?: true;
}

/** Durations are in milliseconds, and header names in lower case. */
export interface SkillConfig
  extends
    Omit<SkillKeys, 'protocol' | 'maxInFlight'>,
    Omit<Definition, 'name' | 'tags' | 'inputSchema'> {
  id: string;
  service: ServiceConfig;
  /** An imported tool's own inputSchema, which its calls go by, whatever the server lists now. */
  lockedSchema?: JsonObject;
  /** Set on the skill that gets its service's prompts. `prefix` goes before their names on `/mcp`. */
  prompts?: PromptOffer & { prefix: string };
  /** Set on the skill that reads its service's resources. */
  resources?: ResourceOffer;
  /** It comes from the lock, not from `skills`. */
  isImported?: true;
  /** An imported tool's name at its service's own MCP endpoint. */
  unprefixedName?: string;
  /** Its inputSchema is the service's own, which is read leniently, and not the operator's. */
  isSchemaImported?: boolean;
}

/** A skill that is written by hand is the only one of its service. */
export function handWrittenSkill(id: string, keys: SkillKeys): SkillConfig {
  const { protocol, maxInFlight, ...own } = keys;
  const { url, timeout, headers, oauth } = own;
  const service = { id, url, protocol, maxInFlight, timeout, headers, oauth };
  return { id, ...own, annotations: withMarks(undefined, own), service };
}
