import { newCaller, newOperator } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, 'a billing operator in the console', () => {
  const desk = useDesk((config) => {
    const team = { default: '100/hour', total: '1 USD/month' };
    const skills = { echo: { ...config.skills.echo, cost: '0.75' } };
    desk.gateway.configure({ unit: 'USD', plans: { team }, skills });
  });
  const figure = (tab, name) => tab.page.getByRole('group', { name, exact: true });
  const namesOf = (tab, role, place) => tab.page.getByRole(place).getByRole(role).allInnerTexts();
  let billing;

  beforeAll(async () => {
    billing = await newOperator('billing');
    await desk.gateway.admin(billing, 'POST', '/accounts/acme/credits', { amount: 5, id: 'first' });
    const caller = await newCaller('team', { account: 'acme' });
    for (let call = 0; call < 2; call++) await desk.gateway.send(caller, 'echo');
  });

  // A request that the gateway refuses is logged by the browser, which fails the test.
  test('is shown only what it may use', async () => {
    const tab = await desk.open(billing);
    await tab.link('acme').click();
    await tab.button('Void first').waitFor();
    await tab.settled();
    expect(await namesOf(tab, 'link', 'navigation')).toEqual(['Plans', 'Accounts', 'Calls']);
    expect(new Set(await namesOf(tab, 'button', 'main'))).toEqual(
      new Set(['Assign plan', 'Renewal day', 'Edit', 'Add credits', 'Void']),
    );
    expect((await namesOf(tab, 'link', 'main')).join()).not.toMatch(/tasks|changed/);
    await tab.goTo('Plans');
    expect(new Set(await namesOf(tab, 'button', 'main'))).toEqual(new Set(['Try', 'Try a price']));
    await tab.goTo('Calls');
    expect((await tab.rows(2)).join()).not.toContain('Open task');
    await (await desk.open(billing, '/tasks')).sees('Your role cannot open this page');
  });

  test('adds credits once although a reply is lost, and voids them', async () => {
    const tab = await desk.open(billing, '/account?id=newcomer');
    tab.allowFailedRequests();
    await tab.button('Add credits').click();
    await tab.field('Amount in USD').fill('20');
    const loseReply = async (route) => {
      if (route.request().method() !== 'POST') return route.continue();
      await route.fetch();
      await route.abort();
    };
    await tab.page.route('**/credits', loseReply);
    await tab.button('Add').click();
    await tab.sees('It is safe to try again.');
    await tab.page.unroute('**/credits');
    await tab.confirm('Add');
    await tab.isTold('The balance is 20 USD.');
    await tab.isTold('no monthly `total` budget');
    expect(await tab.faults()).toEqual([]);

    await tab.region('Credits').getByRole('button', { name: 'Void' }).click();
    await tab.confirm('Void credits');
    await tab.isTold('Voided 20 USD. The balance is 0 USD.');
    await tab.sees('20 unspent');
  });

  test('finds a call by its id, and is told where its refund goes', async () => {
    const [{ id }] = (await desk.read('/calls?account=acme')).items;
    const tab = await desk.open(billing, '/calls');
    await tab.sees('0.75 USD, 0.5 from credits');
    await tab.button('Find by id').click();
    await tab.filter('Call id', ` ${id} `);
    await tab.button('Refund').click();
    await tab.sees("0.25 USD to the budget of the call's month");
    await tab.sees('0.5 USD to the credits that paid');
    expect(await tab.faults()).toEqual([]);
    await tab.confirm('Refund 0.75 USD');
    await tab.sees('0.75', figure(tab, 'Refunded'));
    expect(await tab.button('Refund').count()).toBe(0);
    expect(await tab.faults()).toEqual([]);

    const changes = await desk.open(desk.auditor, '/changes?action=call.refund');
    expect((await changes.rows(1))[0]).toMatch(/To credits\s+0\.5 USD/);
    await changes.link(`Call ${id}`).click();
    await changes.sees('0.25', figure(changes, 'Due'));
  });
});
