import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describeOnPostgres } from '../../support/databases.js';
import { Gateway, messageTo, newCaller, SECRET, textParts } from '../../support/gateway.js';
import { describeIfInstalled } from '../../support/installed.js';
import { startSkill } from '../../support/mock-skill.js';
import { queryOnce } from '../../support/postgres.js';
import { CHROMIUM } from '../support/browser.js';
import { useDesk } from '../support/desk.js';

describeOnPostgres('what an auditor sees, on two replicas', (postgres) => {
  describeIfInstalled(CHROMIUM, 'in the console', () => {
    let other, pieces, env;
    const desk = useDesk(async (config) => {
      pieces = await startSkill({
        pieces(_, response) {
          response.writeHead(200, { 'content-type': 'text/event-stream' });
          for (const text of ['An inde', 'scribable answer']) {
            const parts = [{ kind: 'text', text, metadata: { model: 'small' } }];
            response.write(`data: ${JSON.stringify({ parts })}\n\n`);
          }
          response.end();
        },
      });
      config.skills.pieces = { url: `${pieces.url}/pieces`, background: true };
      config.skills.hung = { url: `${desk.skill.url}/hang`, background: true, timeout: '1h' };
      env = await postgres.env();
      desk.gateway.configure(config);
      Object.assign(desk.gateway.env, env);
      other = await Gateway.start(config, env);
    });
    afterAll(() => Promise.all([other?.destroy(), pieces?.close()]));

    /** Calls go to the replica that the browser does not use. */
    async function say(who, parts, skill = 'echo') {
      const caller = await newCaller('roomy', who);
      return (await other.send(caller, skill, { parts })).result;
    }
    const callerSide = (tab) => tab.page.getByRole('article', { name: 'From the caller' });
    const skillSide = (tab) => tab.page.getByRole('article', { name: 'From the skill' });
    async function marksIn(place) {
      await place.locator('mark').first().waitFor();
      return place.locator('mark').allTextContents();
    }

    test("the empty overview's commands work as pasted, in any folder", async () => {
      const tab = await desk.open(desk.admin);
      await tab.sees('--plan');
      const commands = await tab.page.locator('pre').allInnerTexts();
      const options = { cwd: '/', env: { PATH: process.env.PATH, OSTIARY_SECRET: SECRET } };
      const { stdout } = await promisify(execFile)('sh', ['-c', commands.join('\n')], options);
      expect(JSON.parse(stdout).result.status.state).toBe('completed');
    });

    test('a search finds what a reader sees, and marks it in the list and in the task', async () => {
      const who = { account: 'fees' };
      const file = { name: 'Late fee.pdf', bytes: 'AAAA' };
      const cases = [
        [textParts('a late\nfee'), ['late\nfee']],
        [textParts('a LÂTE\u00a0fée'), ['LÂTE\u00a0fée']],
        [['it is late', 'fee: 5'].flatMap(textParts), ['late', 'fee']],
        [[{ kind: 'data', data: { note: 'late\nfee' } }], ['late\\nfee']],
        [[{ kind: 'file', file }], ['Late fee']],
        [[{ kind: 'text', text: 'see', metadata: { 'late fee': 5 } }], ['late fee']],
        [textParts(`${'word '.repeat(9000)}late fee`), ['late fee']],
      ];
      for (const [parts] of cases) await say(who, parts);
      await say(who, textParts('a late coffee'));
      const tab = await desk.open(desk.auditor, '/tasks?account=fees');
      await tab.filter('Search', 'late fee');
      for (const [index, [, marks]] of cases.toReversed().entries()) {
        await tab.rows(cases.length);
        const row = tab.page.locator('tbody tr').nth(index);
        expect(await marksIn(row)).toEqual([marks.join(' ')]);
        await row.getByRole('link').first().click();
        expect(await marksIn(callerSide(tab))).toEqual(marks);
        if (index === 0) expect(await tab.faults()).toEqual([]);
        await tab.page.goBack();
      }

      await tab.rows(cases.length);
      await say(who, textParts('one more late fee'));
      await tab.field('Search').press('Enter');
      await tab.rows(cases.length + 1);
    });

    test('a long search shows how far it has come', async () => {
      const tab = await desk.open(desk.auditor, '/tasks');
      // The reply is held open after its first line, as a long search's is.
      await tab.page.evaluate(`{
        const line = '{"progress":{"fraction":0.42,"reached":"2027-01-01T00:00:00Z"}}\\n';
        const original = fetch;
        const start = (stream) => stream.enqueue(new TextEncoder().encode(line));
        const headers = { 'content-type': 'application/x-ndjson' };
        window.fetch = async (path, init) => path.includes('q=slow')
          ? new Response(new ReadableStream({ start }), { headers })
          : original(path, init);
      }`);
      await tab.filter('Search', 'slow');
      await tab.sees('Searching: 42%');
    });

    test('separate parts stay apart, and streamed pieces are joined', async () => {
      const who = { account: 'parts' };
      const two = await say(who, ['Balance: 12', '50 days overdue'].flatMap(textParts));
      await say(who, textParts('?'), 'pieces');

      const tab = await desk.open(desk.auditor, `/tasks/${two.id}`);
      const texts = () => skillSide(tab).locator('.prose').allInnerTexts();
      expect(await texts()).toEqual(['Balance: 12', '50 days overdue']);
      const { stdout } = await other.cli(['tasks', '--account', 'parts', '--full']);
      expect(stdout).toMatch(/An indescribable answer[^]*reply │ Balance: 12\n +│ 50 days overdue/);

      await tab.goTo('Tasks');
      await tab.filter('Search', '1250 days');
      await tab.sees('No tasks match');
      await tab.filter('Search', 'indescribable');
      await tab.link('?').click();
      expect(await marksIn(skillSide(tab))).toEqual(['indescribable']);
      expect(await texts()).toEqual(['An indescribable answer']);
    });

    test("after another operator's erasure a task is gone, and its readers are not", async () => {
      const erase = (account) => other.admin(desk.admin, 'DELETE', `/accounts/${account}/tasks`);
      const task = await say({ account: 'leaving' }, textParts('my secret'));
      const tab = await desk.open(desk.auditor, '/tasks?account=leaving');
      tab.allowFailedRequests();
      await tab.link('my secret').click();
      await tab.link('Who has read this task').click();
      await tab.rows(2);
      await erase('leaving');
      await tab.page.goBack();
      await tab.sees('This task has expired, was erased');
      expect(await tab.button('Download JSON').count()).toBe(0);
      await tab.link('Who has read this task').waitFor();
      await tab.page.goBack();
      await tab.sees('No tasks match');

      await tab.goTo('Calls');
      await tab.link('Who read it').click();
      await tab.sees('Read a task', tab.page.locator('tbody'));
      expect(await tab.field('Task').inputValue()).toBe(task.id);
      await tab.button('Clear filters').click();
      await tab.sees('Erased tasks', tab.page.locator('tbody'));
      await tab.filter('Task', task.id);
      await tab.rows(2);

      const open = await say({ account: 'left-open' }, textParts('on screen'));
      await tab.page.goto(`${desk.gateway.adminUrl}/tasks/${open.id}`);
      await tab.sees('on screen');
      await erase('left-open');
      const downloads = [];
      tab.page.on('download', (file) => downloads.push(file));
      await tab.button('Download JSON').click();
      await tab.sees('This task has expired, was erased');
      expect(downloads).toEqual([]);
    });

    test('erasing a subject first counts its tasks in each account', async () => {
      const subject = 'user-17';
      for (const account of ['home', 'home', 'work', 'club']) {
        await say({ account, subject }, textParts('private'));
      }
      await say({ account: 'home', subject: 'colleague' }, textParts('stays'));
      const tab = await desk.open(desk.admin, '/account?id=home');
      await tab.button('Erase tasks').click();
      await tab.field('Every task of this account').check();
      await tab.sees('This erases 3 tasks.');
      await tab.field('Only the tasks of one person or program').check();
      await tab.field('Subject').fill('user17');
      await tab.sees('No account has a stored task of this subject');
      expect(await tab.button('Erase for good').isDisabled()).toBe(true);

      await tab.field('Subject').fill(subject);
      await tab.sees('tasks in 2 other accounts');
      expect(await tab.field('home: 2 tasks').isChecked()).toBe(true);
      await tab.field('work: 1 task').check();
      expect(await tab.faults()).toEqual([]);
      await tab.button('Erase for good').click();
      await tab.isTold('Erased 3 tasks in 2 accounts. The subject still has tasks in 1 account.');
      expect(await desk.read(`/task-counts?subject=${subject}`)).toEqual({
        accounts: [{ account: 'club', tasks: 1, running: 0 }],
      });
      expect((await desk.read('/task-counts?account=home')).accounts[0].tasks).toBe(1);
    });

    test('a period can be a local day, says when it is past keeping, and names its export', async () => {
      const tab = await desk.open(null, '/', { timezoneId: 'Asia/Kolkata' });
      const midnight = (date) => encodeURIComponent(`${date}T18:30:00.000Z`);
      await tab.page.clock.setFixedTime('2021-03-10T20:00Z');
      await tab.page.goto(`${desk.gateway.adminUrl}/calls?account=a/b#token=${desk.auditor.token}`);
      await tab.button('Period: Any time').click();
      await tab.button('Today').click();
      await tab.button('Period: Today').click();
      expect(tab.address).toContain(`from=${midnight('2021-03-10')}`);
      await tab.button('Yesterday').click();
      await tab.button('Period: Yesterday').waitFor();
      expect(tab.address).toContain(`from=${midnight('2021-03-09')}&to=${midnight('2021-03-10')}`);
      await tab.sees('The gateway keeps calls for 90 days, so older ones are gone');
      expect((await tab.download('Totals per account')).name).toBe(
        'usage-by-account_a-b_2021-03-09T1830Z_to_2021-03-10T1830Z.csv',
      );

      await tab.page.goto(`${desk.gateway.adminUrl}/tasks?from=7d`);
      await tab.sees('The gateway keeps tasks for 1 day, so older ones are gone');
      await tab.button('Period: Last 7 days').click();
      await tab.button('Last 24 hours').click();
      await tab.page.getByText('older ones are gone').waitFor({ state: 'detached' });
    });

    test("a time takes one line, and a hung skill's calls show on the overview", async () => {
      const params = { ...messageTo('hung'), configuration: { blocking: false } };
      await other.rpc(await newCaller('roomy', { account: 'waiting' }), 'message/send', params);
      await queryOnce(
        env.DATABASE_URL,
        `WITH aged AS (UPDATE running_calls SET at = at - INTERVAL '1 minute' RETURNING id, at)
         UPDATE calls SET at = aged.at FROM aged WHERE calls.id = aged.id`,
      );
      const tab = await desk.open(desk.auditor, '/', { timezoneId: 'Asia/Kolkata' });
      await tab.sees('1 call has been running for over 10 s.');
      await tab.sees('1 running', tab.region('Skills'));
      expect(await tab.faults()).toEqual([]);
      await tab.page.getByRole('note').getByRole('link', { name: 'hung' }).click();
      await tab.page.getByRole('heading', { name: 'Calls', level: 1 }).waitFor();
      expect((await tab.rows(1))[0]).toMatch(/waiting[^]*Running/);

      for (const name of ['Calls', 'Tasks', 'Changes']) {
        await tab.goTo(name);
        const { height } = await tab.page.locator('tbody time').first().boundingBox();
        expect([name, height < 30]).toEqual([name, true]);
      }
    });

    test('an unknown address is a page of the console', async () => {
      const tab = await desk.open(desk.auditor, '/task/none');
      tab.allowFailedRequests();
      await tab.sees('The console has no page at this address');
      await tab.link('Go to the overview').click();
      await tab.page.getByRole('heading', { name: 'Overview' }).waitFor();
    });
  });
});
