import { PAGES } from '../../../src/contract/console/pages.js';
import { Gateway } from '../../support/gateway.js';

describe('serving the console', () => {
  let gateway;
  const get = (path) => fetch(gateway.adminUrl + path);

  async function assetPaths() {
    const html = await (await get('/')).text();
    return [...html.matchAll(/(?:src|href)="([^"]+)"/g)].map(([, path]) => path);
  }

  beforeAll(async () => {
    const skills = { unused: { url: 'http://127.0.0.1:9/' } };
    gateway = await Gateway.start({ plans: { pro: { default: '1/minute' } }, skills });
  });
  afterAll(() => gateway.destroy());

  test.each(Object.values(PAGES))('answers %s on the admin listener only', async (page) => {
    const response = await get(page);
    expect(response.status).toBe(200);
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'content-type': 'text/html; charset=utf-8',
      'cache-control': 'no-store',
      'x-frame-options': 'DENY',
      'x-content-type-options': 'nosniff',
      'referrer-policy': 'no-referrer',
    });
    expect((await gateway.get(page)).status).toBe(404);
  });

  test('allows only its own files, and styles that carry a fresh nonce', async () => {
    const nonces = [];
    for (const response of [await get('/'), await get('/')]) {
      const [, nonce] = /nonce="([\da-f]{32})"/.exec(await response.text());
      nonces.push(nonce);
      expect(response.headers.get('content-security-policy').split('; ').sort()).toEqual([
        "base-uri 'none'",
        "connect-src 'self'",
        "default-src 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "img-src 'self'",
        "script-src 'self'",
        `style-src 'self' 'nonce-${nonce}'`,
      ]);
    }
    expect(nonces[0]).not.toBe(nonces[1]);
  });

  test('lets its files be cached for good, and keeps them off the public listener', async () => {
    const types = [];
    for (const path of await assetPaths()) {
      const { headers } = await get(path);
      types.push(headers.get('content-type').split(';')[0]);
      expect(headers.get('cache-control')).toContain('immutable');
      expect((await gateway.get(path)).status).toBe(404);
    }
    expect(types.sort()).toEqual(['image/svg+xml', 'text/css', 'text/javascript']);
  });

  test.each([
    ['/admin/v1/nothing', 404, 'application/problem+json'],
    ['/admin/v1/plans', 401, 'application/problem+json'],
    ['/api/v1/nothing', 404, 'application/problem+json'],
    ['/assets/gone.js', 404, 'application/problem+json'],
    ['/assets/..%2Findex.html', 404, 'application/problem+json'],
    ['/nothing', 404, 'application/problem+json'],
    ['/metrics', 200, 'text/plain'],
  ])('does not answer %s with the page', async (path, status, type) => {
    const response = await get(path);
    expect(response.status).toBe(status);
    expect(response.headers.get('content-type')).toContain(type);
  });
});
