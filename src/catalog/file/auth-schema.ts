import { z } from 'zod';
import { complainTo, oneOrMore } from '../../contract/schemas/common.js';
import { duration, flag, httpUrl, named, section, text, words } from './values.js';

const scopes = words(text.regex(/^[!#-[\]-~]+$/, 'expected one scope per item'));

const origin = (expected: string, pattern: RegExp) =>
  httpUrl.refine((url) => pattern.test(url), `expected ${expected}, with no path or query`);

function isWellEscaped(url: string): boolean {
  try {
    decodeURIComponent(url);
    return true;
  } catch {
    return false;
  }
}

const proxy = origin('a URL such as http://proxy.example.com:3128', /^\w+:\/\/[^/?#]+\/?$/).refine(
  isWellEscaped,
  'expected %25 for each % in the password',
);

const issuerName = text
  .regex(/^[A-Za-z0-9][\w.-]{0,63}$/, 'expected at most 64 of A-Z, a-z, 0-9, _, . and -')
  .refine((name) => name !== 'user' && name !== 'account', 'already starts some account ids');

const issuerSchema = section({
  name: issuerName
    .optional()
    .describe('Keeps the accounts of several issuers apart. Only one issuer may have none.'),
  issuer: httpUrl.describe("The tokens' `iss`."),
  audience: oneOrMore(text)
    .refine((list) => list.length > 0, 'expected at least one audience')
    .describe('The audiences, of which a token needs one.'),
  audienceClaim: text.default('aud').describe('The claim that holds the audience.'),
  requiredScopes: scopes
    .default([])
    .describe('The scopes that a token needs, in `scope`, `scp` or `roles`.'),
  advertisedScopes: scopes
    .optional()
    .describe('What clients are told to ask for. Default: `requiredScopes`.'),
  subjectClaim: text.default('sub').describe('The claim that names who owns the tasks.'),
  accountClaim: text
    .optional()
    .describe('The claim that names who holds the quota. Default: the subject.'),
  planClaim: text.optional().describe('The claim that names the plan.'),
  planMap: named(oneOrMore(text))
    .optional()
    .describe('For each plan, the claim values that give it. The first match wins.'),
  jwksUri: httpUrl.optional().describe('Where its signing keys are. Default: found by discovery.'),
  introspection: section({
    url: httpUrl.describe('Its introspection endpoint.'),
    clientId: text.describe("The gateway's client id there."),
    clientSecret: text.describe("That client's secret."),
    tokenPrefix: text.optional().describe("How this issuer's tokens start."),
    seesOthersTokens: flag.default(false).describe("Allows sending it other issuers' tokens."),
  })
    .optional()
    .describe('How to ask the issuer about an opaque token.'),
  signIn: section({
    clientId: text.describe("The portal's client id there."),
    clientSecret: text.describe("That client's secret."),
    scopes: scopes
      .optional()
      .describe(
        "The scopes beside `openid`. Default: `advertisedScopes` and, where offered, `profile`, `email` and the claims' names.",
      ),
    ttl: duration('1s', '1y')
      .prefault('7d')
      .describe('How long grants and own keys work after a sign-in.'),
    keys: flag.default(false).describe('Lets people who sign in here make their own API keys.'),
  })
    .optional()
    .describe('Lets customers sign in here with OpenID Connect. It turns the portal on.'),
  proxy: proxy.optional().describe('An HTTP proxy through which to reach the issuer.'),
}).transform((entry) => ({
  ...entry,
  advertisedScopes: entry.advertisedScopes ?? entry.requiredScopes,
}));

/** One entry of `auth`. */
export type AuthConfig = z.output<typeof issuerSchema>;

/** Auth0 and Entra end their issuer with a slash, which people leave off. */
export function isSameIssuer(got: unknown, configured: string): boolean {
  const bare = configured.replace(/\/$/, '');
  return got === bare || got === `${bare}/`;
}

function checkDistinct(entries: AuthConfig[], context: z.RefinementCtx): void {
  const complain = complainTo(context);
  for (const [at, { name, issuer }] of entries.entries()) {
    const earlier = entries.slice(0, at);
    if (earlier.some((other) => other.name === name)) {
      const message = name ? 'is there twice' : 'is missing; only one issuer may have no name';
      complain([at, 'name'], message);
    }
    if (earlier.some((other) => isSameIssuer(other.issuer, issuer))) {
      complain([at, 'issuer'], 'is there twice. For several audiences, list them in one entry');
    }
  }
}

/** An issuer that is sent another's token could use it, so that needs the operator's consent. */
function checkTokensApart(entries: AuthConfig[], context: z.RefinementCtx): void {
  for (const [at, entry] of entries.entries()) {
    if (!entry.introspection || entry.introspection.seesOthersTokens) continue;
    const others = introspectorsOf(entries, entry.introspection.tokenPrefix ?? '')
      .filter((other) => other !== entry)
      .map(({ issuer }) => issuer);
    if (others.length === 0) continue;
    const message =
      `this issuer would be sent the opaque tokens of ${others.join(' and ')}, and could use ` +
      'them. Give it a tokenPrefix of its own or, if you trust it with them, seesOthersTokens: true';
    complainTo(context)([at, 'introspection'], message);
  }
}

/** An entry's place in the file. A lone one has no index, as it need not be written as a list. */
export function authPath({ length }: unknown[], at: number): string[] {
  return length === 1 ? ['auth'] : ['auth', String(at)];
}

function dropLoneIndex({ length }: unknown[], { issues }: z.RefinementCtx): void {
  if (length === 1) for (const issue of issues) issue.path?.shift();
}

/** One issuer or a list of them, always as a list. */
export const authSchema = z.preprocess(
  (written) => [written].flat(),
  z
    .array(issuerSchema)
    .min(1, 'expected at least one issuer')
    .superRefine(checkDistinct, { when: ({ issues }) => issues.length === 0 })
    .superRefine(checkTokensApart, { when: ({ issues }) => issues.length === 0 })
    .superRefine(dropLoneIndex, { when: () => true }),
);

/** The entries that an opaque token may belong to: those with the longest prefix that it has. */
export function introspectorsOf(entries: AuthConfig[], token: string): AuthConfig[] {
  const prefixOf = ({ introspection }: AuthConfig): string => introspection?.tokenPrefix ?? '';
  const fitting = entries.filter(
    (entry) => entry.introspection && token.startsWith(prefixOf(entry)),
  );
  const longest = Math.max(...fitting.map((entry) => prefixOf(entry).length));
  return fitting.filter((entry) => prefixOf(entry).length === longest);
}

const claimValues = oneOrMore(text).default([]);

export const operatorsSchema = section({
  issuer: httpUrl.describe('The identity provider.'),
  clientId: text.describe("The console's client id there."),
  clientSecret: text.describe("That client's secret."),
  url: origin("the console's origin, such as https://admin.example.com", /^\w+:\/\/[^/?#@]+\/?$/)
    // As a browser writes it in Origin.
    .transform((url) => new URL(url).origin)
    .describe("The admin listener's origin, as browsers reach it."),
  roleClaim: text.describe('The claim, or dotted path, that holds the role.'),
  roles: section({
    admin: claimValues.describe('The values that make an admin.'),
    auditor: claimValues.describe('The values that make an auditor.'),
    billing: claimValues.describe('The values that give the role `billing`.'),
  })
    .refine(
      (roles) => Object.values(roles).some((values) => values.length > 0),
      "expected the claim's values for admin, auditor or billing",
    )
    .describe("The claim's values that give each role."),
  nameClaim: text
    .optional()
    .describe(
      'The claim that names the operator. Default: `email`, `preferred_username` or `sub`.',
    ),
  scopes: scopes
    .optional()
    .describe(
      "The scopes beside `openid`. Default: `profile`, `email` and the role claim's name, where offered.",
    ),
  sessionTtl: duration('1s', '30d').prefault('8h').describe('How long a sign-in lasts.'),
  proxy: proxy.optional().describe('An HTTP proxy through which to reach the provider.'),
});

export type OperatorsConfig = z.output<typeof operatorsSchema>;
