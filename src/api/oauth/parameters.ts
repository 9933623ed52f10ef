import type { Snapshot } from '../../catalog/snapshot.js';
import { OAuthError } from '../../identity/grants/oauth-error.js';
import { resourcePathOf } from '../../identity/resources.js';

/** The parameters of an OAuth request. An empty one counts as absent, and none may be repeated. */
export class Parameters {
  constructor(private readonly all: URLSearchParams) {}

  optional(name: string): string | undefined {
    const [value, second] = this.all.getAll(name);
    if (second !== undefined) throw new OAuthError('invalid_request', `${name} is there twice`);
    return value || undefined;
  }

  required(name: string): string {
    const value = this.optional(name);
    if (value === undefined) throw new OAuthError('invalid_request', `${name} is missing`);
    return value;
  }

  /** The path of the `resource` (RFC 8707), if the request names one. */
  resource({ publicUrl }: Snapshot): string | undefined {
    const urls = this.all.getAll('resource').filter(Boolean);
    if (urls.length === 0) return undefined;
    const paths = new Set(urls.map((url) => resourcePathOf(url, publicUrl)));
    const [path] = paths;
    if (path !== undefined && paths.size === 1) return path;
    throw new OAuthError('invalid_target', `expected one resource, at or below ${publicUrl}`);
  }
}
