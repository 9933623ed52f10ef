import { readFileSync } from 'node:fs';
import { messageTo, newCaller, newOperator, textParts } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { eventually, inParallel } from '../support/servers.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

const MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>';
const ARABIC = 'متى يبدأ الصوم الكبير؟';
const LONG_ID = `${MARKUP}|/%2F${'界'.repeat(60)}`.padEnd(255, 'w');
const SVG = '<svg xmlns="http://www.w3.org/2000/svg" onload="document.title=1"/>';
const FILES = [
  { name: '../<b>plan</b>.svg', mimeType: 'image/svg+xml', bytes: btoa(SVG) },
  { uri: `http://127.0.0.1/${'long'.repeat(100)}` },
];

describeIfInstalled(CHROMIUM, 'an auditor in the console', () => {
  const desk = useDesk();
  let hostileTask;

  async function say(account, text, skill = 'echo') {
    const caller = await newCaller('roomy', { account });
    return (await desk.gateway.send(caller, skill, { parts: textParts(text) })).result;
  }

  /** Opens the limit editor, with a whole report in it. */
  async function previewCut(tab) {
    await tab.goTo('Plans');
    await tab.region('pro').getByRole('button', { name: 'Edit default' }).click();
    await tab.field('Calls per hour').fill('1');
    await tab.region('Accounts most affected').waitFor();
  }

  beforeAll(async () => {
    await inParallel(55, (index) => say('busy', `question ${index}`));
    await say('quiet', 'Where is the Blue Heron (c++) report?');
    await say('quiet', 'This one breaks', 'broken');
    hostileTask = await say(LONG_ID, `${ARABIC}\n${MARKUP}`);
    const limited = await newCaller('pro', { account: 'limited' });
    await inParallel(4, () => desk.gateway.send(limited, 'echo'));
    const override = { limits: ['9/hour'], reason: MARKUP };
    for (const owner of [`accounts/${encodeURIComponent(LONG_ID)}`, 'plans/basic']) {
      await desk.gateway.admin(desk.admin, 'PUT', `/${owner}/pools/default`, override);
    }
  });

  test('finds a task by a phrase, reads it, and sees that reading on record', async () => {
    const tab = await desk.open(desk.auditor, '/tasks');
    await tab.filter('Search', 'blue heron (C++)');
    await tab.rows(1);
    expect(await tab.page.locator('mark').innerText()).toBe('Blue Heron (c++)');
    await tab.link('Where is the Blue Heron (c++) report?').click();
    await tab.sees('Blue Heron', tab.page.getByRole('article', { name: 'From the skill' }));

    await tab.link('Who has read this task').click();
    await tab.field('Action').selectOption('Read a task');
    expect((await tab.rows(1))[0]).toMatch(/the-auditor[^]*Read a task/);
  });

  test('reads a task in a browser without JSON.rawJSON, and is told of rounding', async () => {
    const caller = await newCaller('roomy', { account: 'quiet-numbers' });
    const parts = [{ kind: 'data', data: { shelf: 90210 } }];
    const { result } = await desk.gateway.send(caller, 'echo', { parts });
    const tab = await desk.open(desk.auditor, '/tasks');
    await tab.page.addInitScript('delete JSON.rawJSON');
    await tab.page.goto(`${desk.gateway.adminUrl}/tasks/${result.id}`);
    await tab.sees('"shelf": 90210');
    await tab.sees('This browser may round long numbers');
  });

  test('exports the filtered calls, all pages of them, with no token in a URL', async () => {
    const tab = await desk.open(desk.auditor, '/calls');
    await tab.filter('Account', 'busy');
    await tab.button('Clear filters').waitFor();
    await tab.button('Older').click();
    await tab.rows(5);

    const calls = await tab.download('All matching calls as CSV');
    const lines = calls.text.trim().split('\n').slice(1);
    expect(calls.name).toMatch(/^calls_busy_to_\d{4}-[\w-]+\.csv$/);
    expect(lines).toEqual(Array(55).fill(expect.stringContaining('busy')));
    const totals = await tab.download('Totals per account');
    expect(totals.text.trim().split('\n').slice(1)).toEqual([
      expect.stringMatching(/busy"?,55,55/),
    ]);
    expect(tab.requests.filter((url) => url.includes(desk.auditor.token))).toEqual([]);
  });

  test('keeps filters in the address, through Back and a reload', async () => {
    const tab = await desk.open(desk.auditor, '/calls');
    await tab.filter('Account', ' quiet ');
    await tab.rows(2);
    await tab.field('Outcome').selectOption('Failed');
    await tab.rows(1);
    expect(tab.address).toBe('/calls?account=quiet&outcome=failed');

    await tab.page.goBack();
    await tab.rows(2);
    expect(await tab.field('Outcome').inputValue()).toBe('');
    await tab.page.reload();
    await tab.rows(2);
    expect(await tab.field('Account').inputValue()).toBe('quiet');
    await tab.button('Period: Any time').click();
    await tab.page.getByLabel(/^Before/).fill('2020-01-01T00:00');
    await tab.button('Apply').click();
    await tab.sees('No calls match');
  });

  test('leaves one record for each read, however long the tab stays open', async () => {
    const operator = await newOperator('auditor', 'idle');
    const tab = await desk.open(operator, '/calls', { canSkipTime: true });
    const checks = () => tab.requests.filter((url) => url.endsWith('/me')).length;
    async function leaveOpen() {
      const before = checks();
      await tab.page.evaluate(`for (const type of ['offline', 'online', 'visibilitychange'])
        window.dispatchEvent(new Event(type))`);
      await tab.skip(120_000);
      await eventually(() => checks() > before);
    }
    await tab.rows(50);
    await leaveOpen();
    await tab.link('Open task').first().click();
    await tab.sees('Who has read this task');
    await leaveOpen();
    await tab.page.goBack();
    await tab.rows(50);

    const { items } = await desk.read('/changes?operator=idle');
    expect(items.map(({ action }) => action)).toEqual(['tasks.read', 'calls.list']);
  });

  test('has no write controls, but may replay', async () => {
    const tab = await desk.open(desk.auditor, '/account?id=limited');
    const buttons = (within) => within.getByRole('button').allInnerTexts();
    await tab.region('Limits').waitFor();
    expect(await buttons(tab.page.getByRole('main'))).toEqual(['Try', 'Try']);
    await tab.goTo('Plans');
    await tab.region('pro').waitFor();
    const onPlans = new Set(await buttons(tab.page.getByRole('main')));
    expect(onPlans).toEqual(new Set(['Try', 'Try a price']));

    await tab.region('pro').getByRole('button', { name: 'Try default' }).click();
    await tab.field('Calls per hour').fill('3');
    await tab.sees('25% of 4 attempts');
    expect((await buttons(tab.page.getByRole('dialog'))).filter(Boolean)).toEqual(['Add a limit']);
  });

  test('sees long numbers exactly', async () => {
    const data = '{"id":12345678901234567890123,"__proto__":0.10000000000000000000001}';
    const params = messageTo('echo', { parts: [{ kind: 'data', data: 'DATA' }] });
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'message/send', params });
    const reply = await desk.gateway.post(await newCaller('roomy'), body.replace('"DATA"', data));
    const tab = await desk.open(desk.auditor, `/tasks/${reply.result.id}`);
    for (const name of ['Conversation', 'Raw JSON']) {
      await tab.page.getByRole('tab', { name }).click();
      const shown = await tab.page.getByRole('tabpanel', { name }).innerText();
      expect(shown.replace(/\s/g, '')).toContain(data);
    }
  });

  test('sees files named and never shown, and a download is recorded', async () => {
    const parts = FILES.map((file) => ({ kind: 'file', file }));
    const { id } = (await desk.gateway.send(await newCaller('roomy'), 'echo', { parts })).result;
    const tab = await desk.open(desk.auditor, `/tasks/${id}`);
    await tab.sees('../<b>plan</b>.svg');
    await tab.sees('image/svg+xml · 67 bytes');
    expect(await tab.page.locator('article :is(a, b, img, iframe, object)').count()).toBe(0);
    expect(await tab.faults()).toEqual([]);

    const reads = async () => (await desk.read(`/changes?task=${id}`)).items.length;
    const before = await reads();
    const [download] = await Promise.all([
      tab.page.waitForEvent('download'),
      tab.page
        .getByRole('button', { name: /^Download .*svg$/ })
        .last()
        .click(),
    ]);
    expect(download.suggestedFilename()).toMatch(/^[^/]*plan[^/]*\.svg$/);
    expect(readFileSync(await download.path(), 'utf8')).toBe(SVG);
    expect(await reads()).toBe(before + 1);
  });

  test.each(['light', 'dark'])(
    'gets every page accessible, 1,024 px wide and with markup as text: %s',
    async (colorScheme) => {
      const tab = await desk.open(desk.admin, '/', { colorScheme });
      const scheme = await tab.page.locator('html').getAttribute('data-mantine-color-scheme');
      expect(scheme).toBe(colorScheme);
      const check = async (where) => {
        await tab.settled();
        const injected = await tab.page.locator('#root script, img[src=x]').count();
        expect([where, injected, await tab.faults()]).toEqual([where, 0, []]);
      };
      for (const name of ['Overview', 'Skills', 'Plans', 'Accounts', 'Calls', 'Changes', 'Tasks']) {
        await tab.goTo(name);
        if (name !== 'Overview' && name !== 'Skills') await tab.sees(MARKUP);
        await check(name);
      }

      await tab.page.locator(`a[href$="${hostileTask.id}"]`).click();
      const request = tab.page.getByRole('article').first().locator(':dir(rtl)');
      expect(await request.innerText()).toBe(`${ARABIC}\n${MARKUP}`);
      await check('a task');
      await tab.link(LONG_ID).first().click();
      await tab.sees('1 of 9 per hour');
      await check('an account');
      await previewCut(tab);
      await check('the editor');
    },
    300_000,
  );

  test('loses no title, button or column at 375 px', async () => {
    const tab = await desk.open(desk.admin, '/', { viewport: { width: 375, height: 800 } });
    const check = async (where) => {
      await tab.settled();
      const squeezed = await tab.page
        .locator('h1, th')
        .evaluateAll((all) =>
          all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.textContent),
        );
      const width = await tab.page.evaluate('document.body.scrollWidth');
      expect([where, squeezed, width]).toEqual([where, [], 375]);
    };
    for (const name of ['Overview', 'Skills', 'Plans', 'Calls', 'Changes', 'Tasks', 'Accounts']) {
      await tab.goTo(name);
      await check(name);
    }
    await tab.link(LONG_ID).first().click();
    await tab.button('Suspend').waitFor();
    await check('an account');

    await previewCut(tab);
    await check('the editor');
    const dialog = tab.page.getByRole('dialog');
    expect(await dialog.evaluate((one) => one.scrollWidth - one.clientWidth)).toBe(0);
  });
});
