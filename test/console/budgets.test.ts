import { newCaller } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, 'budgets in the console', () => {
  const desk = useDesk((config) => {
    const team = { default: ['100/hour', '0.3 USD/day per member'], total: '0.5 USD/month' };
    const skills = { echo: { ...config.skills.echo, cost: '0.125' } };
    desk.gateway.configure({ unit: 'USD', plans: { team }, skills });
  });
  const figure = (tab, name) => tab.page.getByRole('group', { name, exact: true });
  async function cells(region) {
    await region.locator('tbody td').first().waitFor();
    return region.locator('tbody td').allInnerTexts();
  }
  const statusOf = async (subject) =>
    (await desk.gateway.send(await newCaller('team', { account: 'acme', subject }), 'echo')).status;

  beforeAll(async () => {
    for (const subject of ['desk', 'desk', 'kiosk']) expect(await statusOf(subject)).toBe(200);
  });

  test('the overview and the calls show what was spent', async () => {
    const tab = await desk.open(desk.auditor);
    await tab.sees('0.375', figure(tab, 'Spend'));
    expect(await cells(tab.region('Spend by account'))).toEqual(['acme', '3', '0.375', '100%']);
    expect(await tab.faults()).toEqual([]);
    await tab.goTo('Calls');
    expect((await tab.rows(3))[0]).toContain('0.125 USD');
  });

  test("a price is tried on each account's bill", async () => {
    const tab = await desk.open(desk.auditor, '/plans');
    await tab.button('Try a price on team').click();
    await tab.field('USD for each call').fill('0.1');
    await tab.sees('-0.075', figure(tab, 'Change'));
    expect(await cells(tab.region('Bills'))).toEqual(['acme', '0.375', '0.3', '-0.075']);
    expect(await tab.faults()).toEqual([]);
    await tab.button('Add a quantity').click();
    await tab.field('Most USD for one call').fill('0.2');
    await tab.field('Quantity 1').fill('usage.tokens');
    await tab.field('Price 1').fill('1/1000');
    await tab.sees('No call of echo has usage.tokens');
    await tab.button('Add a quantity').click();
    await tab.field('Quantity 2').fill('usage.tokens');
    await tab.field('Price 2').fill('2/1000');
    await tab.sees('This quantity already has a price.');
    await tab.sees('Enter a price');
    await tab.button('Remove quantity 2').click();
    await tab.field('USD for each call').fill('0.0000001');
    await tab.sees('This price cannot be tried');
    await tab.sees('at most six decimals');
    tab.allowFailedRequests();
  });

  test("an account shows its spend by member, and a member's cap is raised", async () => {
    const tab = await desk.open(desk.admin, '/account?id=acme');
    await tab.sees('desk has used 0.25 of 0.3 USD per day, per member');
    await tab.sees('0.125', figure(tab, 'Left'));
    expect(await cells(tab.region('Spend this month'))).toEqual([
      'desk',
      '2',
      '0.25',
      '66.7%',
      'kiosk',
      '1',
      '0.125',
      '33.3%',
    ]);
    expect(await tab.faults()).toEqual([]);

    await tab.button('Edit default').click();
    // The dialog is about to give the focus to another field.
    await tab.drawn();
    await tab.field('USD per day, per member').fill('1,50');
    await tab.sees('at most six decimals');
    await tab.field('USD per day, per member').fill('1.50');
    await tab.addLimit('Concurrent calls', '2');
    expect(await tab.faults()).toEqual([]);
    await tab.confirm('Save override');
    await tab.sees('0.25 of 1.5 USD per day, per member');
    const [{ limits }] = (await desk.read('/accounts/acme')).overrides;
    expect(limits).toEqual(['2 concurrent', '1.5 USD/day per member']);
    expect([await statusOf('desk'), await statusOf('desk')]).toEqual([200, 429]);
    await tab.sees('Limited right now in all pools');

    await tab.button('Edit total').click();
    await tab.field('Lift every limit that is not set here').check();
    await tab.confirm('Save override');
    await tab.sees('Within its limits');
    expect(await statusOf('desk')).toBe(200);
  });

  test('the renewal day is set', async () => {
    const tab = await desk.open(desk.admin, '/account?id=acme');
    await tab.button('Renewal day').click();
    await tab.field('Day of the month').selectOption('31');
    await tab.button('Save day').click();
    await tab.sees("On the 31st, or a shorter month's last day", tab.region('Details'));
  });
});
