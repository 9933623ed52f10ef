import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Gateway } from '../support/gateway.js';

test('init writes a file that check accepts, and never overwrites', async () => {
  const gateway = await Gateway.create();
  try {
    expect(await gateway.cli(['serve'])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^ostiary\.yaml does not exist\. Run "ostiary init"/),
    });
    expect((await gateway.cli(['init'])).code).toBe(0);
    expect((await gateway.cli(['check'])).code).toBe(0);

    gateway.configure('mine');
    expect((await gateway.cli(['init'])).code).toBe(1);
    expect(readFileSync(join(gateway.folder, 'ostiary.yaml'), 'utf8')).toBe('mine');
  } finally {
    await gateway.destroy();
  }
});
