import { exec } from 'node:child_process';
import { promisify } from 'node:util';
import { describeIfInstalled } from '../support/installed.js';
import { eventually } from '../support/servers.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, 'keys in the console', () => {
  const desk = useDesk();
  const statusOf = async (token) => (await desk.gateway.send({ token }, 'echo')).status;

  async function copied(tab, label) {
    const read = () => tab.page.evaluate('navigator.clipboard.readText()');
    const before = await read();
    await tab.button(label).click();
    await eventually(async () => (await read()) !== before);
    return read();
  }

  async function putAway(tab) {
    await tab.field('I have stored the key').check();
    await tab.confirm('Done');
  }

  test('a new customer gets a key, which is shown once, rotated and revoked', async () => {
    const permissions = ['clipboard-read', 'clipboard-write'];
    const tab = await desk.open(desk.admin, '/account?id=acme', { permissions });
    // The account is not known before its first call.
    tab.allowFailedRequests();
    await tab.button('New key').click();
    await tab.field('Name').fill('<b>ci</b>');
    await tab.page.getByRole('dialog').getByLabel('Plan').selectOption('roomy');
    await tab.button('Make the key').click();
    const first = await copied(tab, 'Copy the key');
    const { stdout } = await promisify(exec)(await copied(tab, 'Copy the command'));
    expect(JSON.parse(stdout).result.status.state).toBe('completed');
    expect(await tab.faults()).toEqual([]);
    await putAway(tab);
    await tab.sees('<b>ci</b>', tab.region('API keys'));
    expect(await tab.page.content()).not.toContain(first);

    const [{ id }] = (await desk.read('/keys')).items;
    await tab.button(`Rotate ${id}`).click();
    await tab.button('Rotate').click();
    const second = await copied(tab, 'Copy the key');
    // The command comes later, and moves the button.
    await tab.button('Copy the command').waitFor();
    await putAway(tab);
    await tab.sees('Ending');
    expect([await statusOf(first), await statusOf(second)]).toEqual([200, 200]);

    await tab.button(`Revoke ${id}`).click();
    await tab.confirm('Revoke for good');
    const row = tab.page.getByRole('group', { name: id });
    await tab.sees('Revoked', row);
    expect([await statusOf(first), await statusOf(second)]).toEqual([401, 200]);
    expect(await tab.faults()).toEqual([]);

    await row.getByRole('link', { name: 'See calls' }).click();
    expect(await tab.rows(2)).toEqual(Array(2).fill(expect.stringContaining(`via ${id}`)));
    await eventually(async () => (await desk.read('/keys')).items.every((key) => key.lastUsedAt));
  });

  test("an auditor's key signs in, and sees the keys but no way to change them", async () => {
    const terms = { account: 'compliance', role: 'auditor' };
    const { key } = (await desk.gateway.admin(desk.admin, 'POST', '/keys', terms)).body;
    const tab = await desk.open({ token: key }, '/account?id=acme');
    await tab.sees('Last used', tab.region('API keys'));
    expect(await tab.region('API keys').getByRole('button').count()).toBe(0);
    await tab.goTo('Changes');
    const rows = tab.page.locator('tbody');
    for (const did of ['Made', 'Rotated', 'Revoked']) await tab.sees(`${did} a key`, rows);
  });

  test.each(['blur', 'Enter'])('a typed skill is taken on %s, or refused', async (way) => {
    const tab = await desk.open(desk.admin, `/account?id=typed-${way}`);
    tab.allowFailedRequests();
    const { keyboard } = tab.page;
    const skills = tab.page.getByRole('dialog').locator('input[aria-haspopup]');
    async function submitWith(text) {
      await skills.fill(text);
      if (way === 'Enter') for (const key of ['Enter', 'Enter']) await keyboard.press(key);
      else await tab.button('Make the key').click();
    }
    await tab.button('New key').click();
    await submitWith('ecko');
    await tab.sees('There is no skill "ecko"');
    await skills.press('Backspace');
    await submitWith('ek*');
    await tab.sees('No skill matches "ek*"');
    await skills.press('Backspace');
    await submitWith('ech*');
    await tab.sees('Only ech*', tab.page.getByRole('dialog'));
    await tab.sees('it can call nothing: echo (not in the plan free)');
    expect((await desk.read(`/keys?account=typed-${way}`)).items).toMatchObject([
      { skills: ['ech*'] },
    ]);
  });

  test('a new key outlasts Enter, Escape, a click, Back, a reload and the session', async () => {
    const terms = { account: 'rotator', role: 'admin' };
    const own = (await desk.gateway.admin(desk.admin, 'POST', '/keys', terms)).body;
    const tab = await desk.open({ token: own.key }, '/accounts?q=rotator', { canSkipTime: true });
    tab.allowFailedRequests();
    const { page } = tab;
    await page.getByRole('link', { name: /^Set up/ }).click();
    await tab.button(`Rotate ${own.id}`).click();
    await tab.field('Reason').press('Enter');
    const shown = page.getByRole('dialog', { name: 'Copy the new key' });
    const key = await shown.locator('pre').innerText();
    await tab.sees('The old key ends', shown);

    for (const pressed of ['Enter', 'Escape']) await page.keyboard.press(pressed);
    await page.mouse.click(5, 400);
    await page.goBack();
    const asked = page.waitForEvent('dialog');
    await page.evaluate('setTimeout(() => location.reload())');
    await (await asked).dismiss();
    await desk.gateway.admin(desk.admin, 'DELETE', `/keys/${own.id}`);
    await tab.skip(20_000);
    await tab.field('Token').waitFor();
    expect(await shown.locator('pre').innerText()).toBe(key);
    await putAway(tab);
  });

  test('a pasted key or token stays out of every URL, and a filter by key takes its id', async () => {
    const { id, key } = (await desk.gateway.admin(desk.admin, 'POST', '/keys', { account: 'a' }))
      .body;
    const tab = await desk.open(desk.admin, '/calls');
    await tab.button('More filters').click();
    await tab.filter('Key id or jti', key);
    await eventually(() => tab.address === `/calls?credential=${id}`);
    await tab.filter('Account', `Bearer ${desk.auditor.token}`);
    await tab.sees('so it was not sent');
    for (const page of ['Accounts', 'Tasks']) {
      await tab.goTo(page);
      await tab.filter('Search', key.slice(0, -5));
      await tab.sees('so it was not sent');
      expect(tab.address).toBe(`/${page.toLowerCase()}`);
    }
    expect(tab.requests.filter((url) => /ost_|eyJ/.test(url.split('#')[0]))).toEqual([]);
  });

  test('leaving the period applies a typed time, and refuses half of one', async () => {
    const tab = await desk.open(desk.admin, '/changes', { timezoneId: 'UTC' });
    const from = tab.page.getByLabel(/^From/);
    await tab.button('Period: Any time').click();
    await from.press('1');
    await tab.page.getByRole('heading', { level: 1 }).click();
    await from.fill('2020-01-02T03:04');
    await tab.page.getByRole('heading', { level: 1 }).click();
    await eventually(
      () => decodeURIComponent(tab.address) === '/changes?from=2020-01-02T03:04:00.000Z',
    );
  });
});
