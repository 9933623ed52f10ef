import { isSameIssuer } from '../../catalog/file/auth-schema.js';
import type { JsonObject } from '../../platform/json/json.js';
import { IssuerError, IssuerReplyError, urlForLog, type IssuerClient } from './issuer-client.js';
import { gotExpected, show } from '../refusal.js';

/** OpenID Connect puts `.well-known` after the issuer's path and RFC 8414 before; Okta, after. */
function metadataUrls(issuer: string): Set<string> {
  const { origin, pathname } = new URL(issuer);
  const path = pathname.replace(/\/$/, '');
  return new Set([
    `${origin}${path}/.well-known/openid-configuration`,
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}${path}/.well-known/oauth-authorization-server`,
  ]);
}

interface Discovery<Endpoint extends string> {
  issuer: string;
  /** The URLs that the document must have. */
  endpoints: Endpoint[];
  /** Advice for the operator, added to the error if no usable document is found. */
  advice: string;
  signal: AbortSignal;
}

function check(metadata: JsonObject, url: string, { issuer, endpoints }: Discovery<string>): void {
  if (!isSameIssuer(metadata.issuer, issuer)) {
    const evidence = gotExpected(metadata.issuer, show(issuer));
    throw new IssuerReplyError(`${urlForLog(url)} names another issuer: ${evidence}`);
  }
  const protocols = ['https:', new URL(issuer).protocol];
  for (const name of endpoints) {
    const found = metadata[name];
    const isUrl = typeof found === 'string' && URL.canParse(found);
    if (isUrl && protocols.includes(new URL(found).protocol)) continue;
    const evidence = gotExpected(found, 'an https URL');
    throw new IssuerReplyError(`${urlForLog(url)} has no usable ${name}: ${evidence}`);
  }
}

/** What the issuer publishes about itself. Throws IssuerError. */
export async function discover<Endpoint extends string>(
  client: IssuerClient,
  wanted: Discovery<Endpoint>,
) {
  const problems: string[] = [];
  for (const url of metadataUrls(wanted.issuer)) {
    try {
      const metadata = await client.json(url, { signal: wanted.signal });
      check(metadata, url, wanted);
      return metadata as Record<'issuer' | Endpoint, string>;
    } catch (error) {
      if (!(error instanceof IssuerReplyError)) throw error;
      problems.push(error.message);
    }
  }
  throw new IssuerError(`${problems.join('; ')}. ${wanted.advice}`);
}
