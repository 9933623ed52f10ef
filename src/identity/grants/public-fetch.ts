// Fetches a URL that a stranger chose, without letting them reach the operator's network (SSRF).
// - The name is resolved once, every address is checked, and the connection goes only to those
//   addresses. So a name that changes its answer (DNS rebinding) gains nothing.
// - No redirect is followed.

import ipaddr from 'ipaddr.js';
import { Resolver } from 'node:dns/promises';
import { isIP, type LookupFunction } from 'node:net';
import { BoundedClient, NoReplyError } from '../../platform/http/client.js';

const TIMEOUT_MS = 5000;
const GLOBAL_IPV6 = ipaddr.parseCIDR('2000::/3');

/** Finds a host's addresses. It gives none if there are none, or if it cannot tell. */
export type Resolve = (hostname: string) => Promise<string[]>;

// Unlike dns.lookup, this avoids libuv's thread pool, so slow names cannot delay services' lookups.
const resolver = new Resolver({ timeout: 1000, tries: 2 });

export const resolveInDns: Resolve = async (hostname) => {
  const answers = [resolver.resolve4(hostname), resolver.resolve6(hostname)];
  return (await Promise.all(answers.map((answer) => answer.catch(() => [])))).flat();
};

/** Whether it is outside every special-purpose range, including those that wrap an IPv4 address. */
export function isPublicAddress(text: string): boolean {
  const address = ipaddr.parse(text);
  return address.range() === 'unicast' && (address.kind() === 'ipv4' || address.match(GLOBAL_IPV6));
}

export function isOnLoopback({ hostname }: URL): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
}

async function addressesOf({ hostname }: URL, resolve: Resolve): Promise<string[]> {
  if (hostname === 'localhost') return ['127.0.0.1', '::1'];
  const bare = hostname.replace(/^\[|\]$/g, '');
  return isIP(bare) ? [bare] : resolve(hostname);
}

interface Options {
  maxReplyBytes: number;
  allowsLoopback: boolean;
  resolve: Resolve;
}

/** Resolves to the whole reply, whatever its status. Rejects with NoReplyError. */
export async function fetchPublic(url: URL, { maxReplyBytes, allowsLoopback, resolve }: Options) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const addresses = await addressesOf(url, resolve);
  const isAllowed = (allowsLoopback && isOnLoopback(url)) || addresses.every(isPublicAddress);
  // One message for both cases, so that nobody learns which private names exist.
  if (addresses.length === 0 || !isAllowed)
    throw new NoReplyError('its host has no public address');

  const checked = addresses.map((address) => ({ address, family: isIP(address) }));
  const lookup: LookupFunction = (_hostname, { all }, done) =>
    all ? done(null, checked) : done(null, checked[0]!.address, checked[0]!.family);
  const client = new BoundedClient({ timeoutMs: TIMEOUT_MS, maxReplyBytes, lookup });
  try {
    return await client.send(url.href, { signal });
  } finally {
    await client.close();
  }
}
