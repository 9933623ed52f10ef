import type { FastifyReply, FastifyRequest } from 'fastify';
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';

/** The console or the portal, at the address where browsers reach it. */
interface Site {
  url: string;
}

/** A cookie that no script can read. Its values must need no escaping. */
export class Cookie {
  constructor(
    private readonly name: string,
    private readonly sameSite: 'Strict' | 'Lax',
  ) {}

  read({ headers }: FastifyRequest, site: Site): string | undefined {
    const start = `${this.nameAt(site)}=`;
    const pairs = headers.cookie?.split(/; */);
    return pairs?.find((pair) => pair.startsWith(start))?.slice(start.length) || undefined;
  }

  set(reply: FastifyReply, site: Site, value: string, lifetimeMs: number): void {
    const attributes = [
      `${this.nameAt(site)}=${value}`,
      `Max-Age=${Math.ceil(lifetimeMs / 1000)}`,
      'Path=/',
      'HttpOnly',
      `SameSite=${this.sameSite}`,
      ...(isSecure(site) ? ['Secure'] : []),
    ];
    reply.header('set-cookie', attributes.join('; '));
  }

  clear(reply: FastifyReply, site: Site): void {
    this.set(reply, site, '', 0);
  }

  /**
   * A browser lets no other host of the domain set a `__Host-` cookie, but that needs `Path=/`. So
   * the site's path goes in the name, and gateways under different paths keep their own sessions.
   */
  private nameAt(site: Site): string {
    const path = new URL(site.url).pathname.replace(/\/$/, '').replace(/\W/g, '-');
    return (isSecure(site) ? '__Host-' : '') + this.name + path;
  }
}

const isSecure = ({ url }: Site): boolean => url.startsWith('https:');

/** Makes the random values of session cookies. They are signed, so a forged one costs no query. */
export class CookieSigner {
  /** A value is valid only with the `key` and the `context` that it was signed with. */
  constructor(
    private readonly key: string | Buffer,
    private readonly context: string[] = [],
  ) {}

  /** A short `label` in base64url replaces the start of the random part, and is signed with it. */
  newValue(label = ''): string {
    return this.signed(label + randomBytes(32).toString('base64url').slice(label.length));
  }

  hasSigned(value: string): boolean {
    if (!/^[\w-]{43}\.[\w-]{43}$/.test(value)) return false;
    const [random = ''] = value.split('.');
    return timingSafeEqual(Buffer.from(value), Buffer.from(this.signed(random)));
  }

  private signed(random: string): string {
    const text = JSON.stringify([...this.context, random]);
    return `${random}.${createHmac('sha256', this.key).update(text).digest('base64url')}`;
  }
}

/**
 * Whether the site's own pages made the request. SameSite is not enough: a browser sends the cookie
 * from the domain's other hosts too, and from other ports.
 */
export function isFromSite({ headers, method }: FastifyRequest, { url }: Site): boolean {
  const { 'sec-fetch-site': site, origin } = headers;
  const isRead = method === 'GET' || method === 'HEAD';
  // 'none' means that the person opened the address directly, such as from a bookmark.
  if (site) return site === 'same-origin' || (site === 'none' && isRead);
  // Over plain HTTP a browser sends only Origin, and only with writes and requests across origins.
  return origin ? origin === new URL(url).origin : isRead;
}
