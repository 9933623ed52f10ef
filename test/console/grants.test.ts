import { App, Customer, newKey } from '../oauth/support.js';
import { describeIfInstalled } from '../support/installed.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, 'grants in the console', () => {
  const desk = useDesk((config) => desk.gateway.configure({ ...config, portal: true }));

  test("an admin sees an app's grant and its calls, and revokes it", async () => {
    const { gateway } = desk;
    const key = await newKey(gateway, { account: 'acme', plan: 'roomy' });
    const app = await App.register(gateway, { client_name: '<b>Notes</b>' });
    const tokens = await app.connect(await Customer.withKey(gateway, key));
    expect((await gateway.send(tokens, 'echo')).status).toBe(200);
    const [{ id }] = (await desk.read('/grants')).items;

    const tab = await desk.open(desk.admin, '/account?id=acme');
    const row = tab.page.getByRole('group', { name: id });
    await tab.sees('“<b>Notes</b>”', row);
    await tab.button(`Revoke ${id}`).click();
    await tab.confirm('Revoke for good');
    await tab.sees('Revoked', row);
    expect((await gateway.send(tokens, 'echo')).status).toBe(401);
    expect(await tab.faults()).toEqual([]);

    await row.getByRole('link', { name: 'See calls' }).click();
    expect(await tab.rows(1)).toEqual([
      expect.stringContaining(`${app.id.slice(-6)} “<b>Notes</b>”`),
    ]);
  });
});
