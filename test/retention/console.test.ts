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

  test('an admin is warned before none destroys content, and then sees a task without any', async () => {
    const caller = await newCaller('roomy', { account: 'globex' });
    const { id } = (await desk.gateway.send(caller, 'echo')).result;
    const tab = await desk.open(desk.admin, '/account?id=globex');
    await tab.button('Change retention').click();
    await tab.page.getByRole('textbox', { name: 'Retention', exact: true }).fill('none');
    await tab.sees('This destroys stored content');
    await tab.button('Save retention').click();
    await tab.sees('its tasks are kept without their content');

    const task = await desk.open(desk.admin, `/tasks/${id}`);
    await task.sees('This task has no content');
    expect(await task.faults()).toEqual([]);
  });
});
