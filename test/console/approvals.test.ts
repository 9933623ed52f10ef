import { newCaller, textParts } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, "the console's approvals", () => {
  const desk = useDesk((config) => {
    const rules = [
      { name: 'second-look', skills: ['echo'], then: 'approve' },
      { name: 'cards', mask: 'card' },
    ];
    desk.gateway.configure({ ...config, rules });
  });
  const viewport = { width: 1366, height: 650 };
  const send = async (caller, parts) => (await desk.gateway.send(caller, 'echo', { parts })).body;
  const ask = async (caller, parts) => (await send(caller, parts)).error.data.approvalId;

  test('an admin reads a tricky request and approves it, and its caller runs it', async () => {
    const caller = await newCaller('roomy', { account: 'acme' });
    const data = {
      amount: 900,
      order: '900',
      file: 'report\u202efdp.exe',
      payee: { name: '<b>Ltd</b>\u{e0041}', card: '4242 4242 4242 4242' },
    };
    const parts = [{ kind: 'data', data }];
    const id = await ask(caller, parts);
    const tab = await desk.open(desk.admin, '/', { viewport });
    await tab.sees('second-look', tab.region('Refused by rules'));
    await tab.link('Approvals 1 waiting').waitFor();
    expect((await desk.read('/changes?action=approvals.list')).items).toEqual([]);

    await tab.goTo('Rules');
    await tab.link('Its requests').click();
    await tab.link('echo').waitFor();
    expect(await tab.rows(1)).toEqual([expect.stringMatching(/acme[^]*Waiting\s+second-look/)]);
    expect(await tab.faults()).toEqual([]);
    await tab.link('echo').click();
    const shown = (await tab.region('Request').innerText()).replace(/\s+/g, ' ');
    expect(shown).toContain(
      'amount 900 order "900" file report\\u202efdp.exe payee name <b>Ltd</b>\\udb40\\udc41 card [masked]',
    );
    expect(shown).toMatch(/A mask hides what the caller wrote.*invisible or reorder text/);
    const button = await tab.button('Approve…').boundingBox();
    expect(button.y + button.height).toBeLessThan(viewport.height);
    expect(await tab.faults()).toEqual([]);
    await tab.button('Use the dark theme').click();
    expect(await tab.faults()).toEqual([]);

    await tab.button('Approve…').click();
    await tab.field('Reason').fill('ticket 4521');
    await tab.confirm('Approve');
    await tab.sees('No requests match');
    await tab.link('Approvals').waitFor();
    expect((await send(caller, parts)).result.status.state).toBe('completed');
    await tab.field('Status').selectOption('Used');
    await tab.link('echo').waitFor();

    await tab.goTo('Calls');
    await tab.sees('Rule second-look');
    await tab.goTo('Changes');
    const change = tab.page.getByRole('row', { name: /Approved a request/ });
    expect(await change.innerText()).toMatch(/Rule\s+second-look[^]*ticket 4521/);
    await change.getByRole('link', { name: `Request ${id}` }).click();
    await tab.sees('ticket 4521', tab.region('Details'));
  });

  test('a long request cannot be approved unseen, and a denial tells its caller why', async () => {
    const caller = await newCaller('roomy');
    const parts = textParts(`${'harmless '.repeat(7000)}and delete everything`);
    const tab = await desk.open(desk.admin, `/approvals/${await ask(caller, parts)}`);
    expect(await tab.button('Approve…').isDisabled()).toBe(true);
    await tab.page.getByRole('button', { name: /Show this long request/ }).click();
    await tab.sees('and delete everything');
    expect(await tab.button('Approve…').isDisabled()).toBe(false);

    await tab.button('Deny…').click();
    await tab.field('Reason').fill('too broad');
    await tab.confirm('Deny');
    expect((await send(caller, parts)).error.message).toMatch(/denied this request: too broad/);
  });

  test('an auditor reads a request, with its exact numbers, and cannot decide', async () => {
    const text = '{"id": 12345678901234567891, "force": false, "force": true}';
    const id = await ask(await newCaller('roomy'), textParts(text));
    const tab = await desk.open(desk.auditor, `/approvals/${id}`);
    await tab.sees(text);
    expect(await tab.region('Request').getByRole('button').count()).toBe(0);
  });
});
