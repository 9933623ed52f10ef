import { z } from 'zod';
import { DEFAULT_UNIT } from '../../contract/amounts.js';
import { LimitError, limitsFor } from '../../contract/limits.js';
import { complainTo, limits } from '../../contract/schemas/common.js';
import { rulesSchema } from '../rules/rule-schema.js';
import { authPath, authSchema, operatorsSchema } from './auth-schema.js';
import { serviceSchema } from './service-schema.js';
import { handWrittenSkill, skillSchema, type OAuthConfig } from './skill-schema.js';
import { count, duration, flag, httpUrl, name, named, section, text } from './values.js';
import { webhooksSchema } from './webhook-schema.js';

// Bodies are held as one string, and a reply appears twice in a task.
const bytes = count.refine((size) => size <= 2 ** 27, 'expected at most 134217728 (128 MiB)');

const publicUrl = httpUrl
  .refine((url) => !/[?#@]/.test(url), 'expected a URL with no query, fragment or credentials')
  .transform((url) => new URL(url).href.replace(/\/+$/, ''));

const upgradeUrl = httpUrl.refine(
  (url) => !/[{}]/.test(url.replaceAll('{caller.account}', '')),
  'expected no placeholder other than {caller.account}',
);

const unit = name
  .regex(/^[\p{L}\p{Sc}][\p{L}\p{M}\p{Sc}_]{0,31}$/u, 'expected one word, such as USD or tokens')
  .refine((word) => !/^(calls?|concurrent|per)$/i.test(word), 'has another meaning in a limit');

const shape = section({
  name: text.default('Ostiary').describe('The name on the agent card and for MCP clients.'),
  description: text.optional().describe('What the agent card and MCP clients say of the gateway.'),
  publicUrl: publicUrl
    .optional()
    .describe("Where callers reach the gateway. Default: the public listener's address."),
  upgradeUrl: upgradeUrl
    .optional()
    .describe('A link for callers whom a plan or quota refuses. `{caller.account}` is filled in.'),
  auth: authSchema
    .optional()
    .describe('The OAuth issuers whose tokens callers use. Default: local tokens.'),
  portal: flag
    .default(false)
    .describe('Serves the customer portal, and lets MCP clients sign their users in.'),
  clientDocuments: flag
    .default(true)
    .describe("Fetches OAuth clients' metadata documents, which needs direct internet access."),
  operators: operatorsSchema
    .optional()
    .describe('Lets operators sign in to the console with OpenID Connect.'),
  unit: unit.default(DEFAULT_UNIT).describe('What costs and budgets are counted in, as one word.'),
  formerUnit: unit.optional().describe("The unit's previous name, when you rename it."),
  defaultPlan: name
    .optional()
    .describe('The plan of a caller whose token names none. Without it, that caller has no pools.'),
  plans: named(z.preprocess((pools) => pools ?? {}, named(limits))).describe(
    'For each plan, the limits of each pool, such as `15/minute`. `total` limits all pools together.',
  ),
  defaultSkill: name.optional().describe('The skill for an A2A message that names none.'),
  skills: named(skillSchema)
    .prefault({})
    .transform(
      (skills) => new Map([...skills].map(([id, keys]) => [id, handWrittenSkill(id, keys)])),
    )
    .describe('The skills that you write by hand, by id.'),
  services: named(serviceSchema).prefault({}).describe('The services whose skills are imported.'),
  rules: rulesSchema.default([]).describe('What to refuse, hold for approval, or mask.'),
  webhooks: webhooksSchema.default([]).describe('Where to send events; at most 32.'),
  retention: section({
    tasks: duration('1s', '100y')
      .prefault('24h')
      .describe(
        'How long a task is kept after its last turn, and a retry is recognised, unless its skill or account has its own retention.',
      ),
    calls: duration('1h', '100y')
      .prefault('90d')
      .describe('How long the ledger keeps a call; at least `retention.tasks`.'),
    purgeEvery: duration('100ms', '24h')
      .prefault('1m')
      .describe('How often expired rows are deleted.'),
  })
    .prefault({})
    .describe('How long records are kept.'),
  limits: section({
    requestBytes: bytes.default(1_048_576).describe('The largest request body, up to 128 MiB.'),
    replyBytes: bytes
      .default(8_388_608)
      .describe("A skill's largest reply or whole stream, up to 128 MiB."),
    unmeteredPerSecond: count
      .default(200)
      .describe(
        'How many requests that run no skill, such as polls, an account may send to each replica.',
      ),
  })
    .prefault({})
    .describe('The bounds that hold for every plan.'),
  shutdownGrace: duration('0s', '24h')
    .prefault('65s')
    .describe('How long running calls may go on after SIGTERM.'),
});

/** Durations are in milliseconds. `skills` has only those that are written by hand. */
export type FileSettings = z.output<typeof shape>;

export function expectedOneOf(what: string, names: string[], got: string): string {
  const known = names.slice(0, 20).join(', ') + (names.length > 20 ? ', …' : '');
  return `expected ${what} (${known || 'there is none'}); got "${got}"`;
}

function oauthSettingsIn({ skills, services }: FileSettings) {
  const within = (path: string[], entries: Map<string, { oauth?: OAuthConfig }>) =>
    [...entries].map(([id, { oauth }]) => ({ path: [...path, id, 'oauth'], oauth }));
  return [
    ...within(['skills'], skills),
    ...within(['services'], services),
    ...[...services].flatMap(([id, service]) => within(['services', id, 'skills'], service.skills)),
  ];
}

function checkReferences(file: FileSettings, context: z.RefinementCtx): void {
  const complain = complainTo(context);
  const expectOneOf = (path: string[], what: string, names: string[], got?: string): void => {
    if (got === undefined || names.includes(got)) return;
    complain(path, expectedOneOf(what, names, got));
  };
  const plans = [...file.plans.keys()];

  for (const [plan, limitsByPool] of file.plans) {
    for (const [pool, written] of limitsByPool) {
      try {
        limitsByPool.set(pool, limitsFor(pool, file.unit, written));
      } catch (error) {
        if (!(error instanceof LimitError)) throw error;
        complain(['plans', plan, pool], error.message);
      }
    }
  }

  expectOneOf(['defaultPlan'], 'a plan', plans, file.defaultPlan);
  file.auth?.forEach(({ planMap, planClaim }, at, entries) => {
    const path = authPath(entries, at);
    for (const plan of planMap?.keys() ?? []) {
      expectOneOf([...path, 'planMap', plan], 'a plan', plans, plan);
    }
    if (planMap && !planClaim) {
      complain([...path, 'planClaim'], 'expected the claim whose values planMap lists');
    }
  });
  const issuers = file.auth?.map(({ issuer }) => issuer) ?? [];
  for (const { path, oauth } of oauthSettingsIn(file)) {
    expectOneOf([...path, 'issuer'], 'an issuer in auth', issuers, oauth?.issuer);
    if (oauth?.exchange && !oauth.issuer && issuers.length > 1) {
      const why = "or tokenUrl would be sent the other issuers' tokens";
      complain([...path, 'issuer'], `is missing; expected whose tokens to exchange, ${why}`);
    }
  }
  if (file.retention.calls < file.retention.tasks) {
    complain(['retention', 'calls'], 'expected at least as long as retention.tasks');
  }
}

export const fileSchema = shape
  .refine((file) => file.skills.size + file.services.size > 0, {
    path: ['skills'],
    message: 'is missing; expected at least one skill, or services',
    when: ({ issues }) => issues.every(({ path }) => path?.[0] === 'plans'),
  })
  .superRefine(checkReferences, {
    when: ({ issues }) => issues.length === 0,
  });
