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
  name: issuerName.optional(),
  issuer: httpUrl,
  audience: oneOrMore(text).refine((list) => list.length > 0, 'expected at least one audience'),
  audienceClaim: text.default('aud'),
  requiredScopes: scopes.default([]),
  advertisedScopes: scopes.optional(),
  subjectClaim: text.default('sub'),
  accountClaim: text.optional(),
  planClaim: text.optional(),
  planMap: named(oneOrMore(text)).optional(),
  jwksUri: httpUrl.optional(),
  introspection: section({
    url: httpUrl,
    clientId: text,
    clientSecret: text,
    tokenPrefix: text.optional(),
    seesOthersTokens: flag.default(false),
  }).optional(),
  proxy: proxy.optional(),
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
  issuer: httpUrl,
  clientId: text,
  clientSecret: text,
  url: origin("the console's origin, such as https://admin.example.com", /^\w+:\/\/[^/?#@]+\/?$/)
    // As a browser writes it in Origin.
    .transform((url) => new URL(url).origin),
  roleClaim: text,
  roles: section({ admin: claimValues, auditor: claimValues }).refine(
    ({ admin, auditor }) => admin.length + auditor.length > 0,
    "expected the claim's values for admin, auditor or both",
  ),
  nameClaim: text.optional(),
  scopes: scopes.optional(),
  sessionTtl: duration('1s', '30d').prefault('8h'),
  proxy: proxy.optional(),
});

export type OperatorsConfig = z.output<typeof operatorsSchema>;
