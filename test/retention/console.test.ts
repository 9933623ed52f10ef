import { CHROMIUM } from '../console/support/browser.js';
import { useDesk } from '../console/support/desk.js';
import { newCaller } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';

describeIfInstalled(CHROMIUM, 'retention and holds in the console', () => {
  const desk = useDesk();

  test('an admin places a hold, is warned of a shorter retention, and releases the hold', async () => {
    await desk.gateway.send(await newCaller('roomy', { account: 'acme', subject: 'ann' }), 'echo');
    const tab = await desk.open(desk.admin, '/account?id=acme');
    await tab.button('Place a hold').click();
    await tab.confirm('Place hold');
    await tab.sees('Legal hold on the whole account');

    await tab.button('Change retention').click();
    await tab.page.getByRole('textbox', { name: 'Retention', exact: true }).fill('1h');
    await tab.sees('This deletes stored content');
    await tab.confirm('Save retention');
    await tab.sees('Its tasks are kept for 1 h');
    expect(await tab.faults()).toEqual([]);

    await tab.button('Release').click();
    await tab.button('Release hold').click();
    await tab.sees('It has no legal hold.');
  });
});
