import { newCaller, textParts } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { eventually } from '../support/servers.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, "the console's rules", () => {
  const desk = useDesk((config) => {
    const rules = [
      { name: 'no-drops', skills: ['echo'], when: 'text.contains("drop")', then: 'deny' },
      { name: 'personal-data', mask: ['card', 'secret'] },
    ];
    desk.gateway.configure({ ...config, rules });
  });

  test('lists the rules, and lets an admin mend a draft, try it and copy it', async () => {
    const caller = await newCaller('roomy', { account: 'acme' });
    for (const text of ['drop it', 'drop all', 'refund <b>ticket</b> 7', 'hello']) {
      await desk.gateway.send(caller, 'echo', { parts: textParts(text) });
    }
    const permissions = ['clipboard-read', 'clipboard-write'];
    const tab = await desk.open(desk.admin, '/', { permissions });
    await tab.goTo('Rules');
    await tab.sees(/^2last/, tab.page.getByRole('row', { name: /no-drops/ }));

    await tab.button('Edit a copy of no-drops').click();
    const field = tab.field('Rules, in YAML');
    const draft = (await field.inputValue()).replace('"drop"', '"refund"');
    await field.fill(draft.replace('text.', 'txt.'));
    await tab.sees('unknown variable txt');
    expect(await tab.button('Try on stored tasks').isDisabled()).toBe(true);
    expect(await tab.faults()).toEqual([]);

    await field.fill(draft);
    await tab.button('Try on stored tasks').click();
    for (const text of ['would have denied 1 task of 1 account', 'refund <b>ticket</b> 7']) {
      await tab.sees(text, tab.region('no-drops'));
    }
    expect(await tab.faults()).toEqual([]);
    await tab.button('Copy the YAML').click();
    await eventually(
      async () => (await tab.page.evaluate('navigator.clipboard.readText()')) === draft,
    );

    const opening = tab.page.waitForEvent('popup');
    await tab.region('no-drops').getByRole('table').getByRole('link').click();
    await (await opening).getByText('refund <b>ticket</b> 7').first().waitFor();
  });
});
