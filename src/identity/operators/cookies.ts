import type { FastifyReply, FastifyRequest } from 'fastify';
import type { OperatorsConfig } from '../../catalog/file/auth-schema.js';

/** A cookie that no script can read. Its values must need no escaping. */
class Cookie {
  constructor(
    private readonly name: string,
    private readonly sameSite: 'Strict' | 'Lax',
  ) {}

  read({ headers }: FastifyRequest, config: OperatorsConfig): string | undefined {
    const start = `${this.nameUnder(config)}=`;
    const pairs = headers.cookie?.split(/; */);
    return pairs?.find((pair) => pair.startsWith(start))?.slice(start.length) || undefined;
  }

  set(reply: FastifyReply, config: OperatorsConfig, value: string, lifetimeMs: number): void {
    const attributes = [
      `${this.nameUnder(config)}=${value}`,
      `Max-Age=${Math.ceil(lifetimeMs / 1000)}`,
      'Path=/',
      'HttpOnly',
      `SameSite=${this.sameSite}`,
      ...(isSecure(config) ? ['Secure'] : []),
    ];
    reply.header('set-cookie', attributes.join('; '));
  }

  clear(reply: FastifyReply, config: OperatorsConfig): void {
    this.set(reply, config, '', 0);
  }

  /** A browser lets no other host of the domain set a cookie with this prefix. */
  private nameUnder(config: OperatorsConfig): string {
    return isSecure(config) ? `__Host-${this.name}` : this.name;
  }
}

const isSecure = ({ url }: OperatorsConfig): boolean => url.startsWith('https:');

export const sessionCookie = new Cookie('ostiary-session', 'Strict');
/** Marks a sign-in in progress. It is Lax so that the browser sends it after the redirect back. */
export const attemptCookie = new Cookie('ostiary-sign-in', 'Lax');

/**
 * Whether the console itself made the request. SameSite is not enough: a browser sends the cookie
 * from the domain's other hosts too, and from other ports.
 */
export function isFromConsole({ headers, method }: FastifyRequest, config: OperatorsConfig) {
  const { 'sec-fetch-site': site, origin } = headers;
  const isRead = method === 'GET' || method === 'HEAD';
  // 'none' means that the person opened the address directly, such as from a bookmark.
  if (site) return site === 'same-origin' || (site === 'none' && isRead);
  // Over plain HTTP a browser sends only Origin, and only with writes and requests across origins.
  return origin ? origin === config.url : isRead;
}
