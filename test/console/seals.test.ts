import { readFileSync } from 'node:fs';
import { describeIfInstalled } from '../support/installed.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, "the console's seals", () => {
  const desk = useDesk();

  test('verifies, gives a checkpoint, and reports one that does not fit', async () => {
    const tab = await desk.open(desk.admin, '/changes');
    await tab.link('Seals').click();
    for (const text of ['Last sealed', 'Never']) await tab.sees(text);
    await tab.button('Verify now').click();
    await tab.sees('All are intact.');
    expect(await tab.faults()).toEqual([]);

    const downloaded = tab.page.waitForEvent('download');
    await tab.button('Download a checkpoint').click();
    const checkpoint = JSON.parse(readFileSync(await (await downloaded).path()));
    const verifyAgainst = (body) =>
      tab.page.getByLabel('Checkpoint file').setInputFiles({
        name: 'checkpoint.json',
        mimeType: 'application/json',
        buffer: Buffer.from(JSON.stringify(body)),
      });
    await verifyAgainst(checkpoint);
    await tab.sees('and the checkpoint. All are intact.');
    await verifyAgainst({ ...checkpoint, seal: 999 });
    await tab.sees("The checkpoint's signature does not match it.");
    await tab.link('Changes').click();
    await tab.sees('Seals: problems found');
    expect(await tab.faults()).toEqual([]);
  });
});
