const TIMEOUT_MS = 10_000;

/** @param {string} account */
export const pathOf = (account) => `/accounts/${encodeURIComponent(account)}`;

/** The admin API, as a key with the role `billing` uses it. */
export class Gateway {
  /**
   * @param {string} url
   * @param {string} key
   */
  constructor(url, key) {
    this.url = url;
    this.key = key;
  }

  /**
   * Resolves to the reply, or to undefined if a GET finds nothing.
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   * @returns {Promise<Record<string, unknown> | undefined>}
   */
  async request(method, path, body) {
    const response = await fetch(new URL(`/admin/v1${path}`, this.url), {
      method,
      headers: { authorization: `Bearer ${this.key}`, 'content-type': 'application/json' },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch((cause) => {
      throw new Error('The gateway did not answer.', { cause });
    });
    const text = await response.text();
    if (response.ok) return JSON.parse(text);
    if (response.status === 404 && method === 'GET') return undefined;
    throw new Error(`The gateway answered ${method} ${path} with HTTP ${response.status}: ${text}`);
  }
}
