// The first call, dialogs in a laptop's window, and searches for text as people type it.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { newCaller, newOperator } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { startSkill } from '../support/mock-skill.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

const ID = { name: 'id', in: 'path', required: true, schema: { type: 'integer' } };
const responses = { 200: { description: 'A book' } };
const BOOKS = {
  openapi: '3.1.0',
  info: { title: 'Books', version: '1' },
  paths: {
    '/books/{id}': {
      delete: { operationId: 'deleteBook', parameters: [ID], responses },
      get: { operationId: 'getBook', summary: 'Liest Bücher', parameters: [ID], responses },
    },
  },
};

/** The labels and buttons of the dialog's controls that are covered, or out of the window. */
function hiddenControls() {
  const controls = document.querySelectorAll('[role=dialog] :is(label, input, select, button)');
  return [...controls].flatMap((control) => {
    const { x, width, height, top, bottom } = control.getBoundingClientRect();
    if (width < 2 || height < 2) return [];
    const isOnTop = (y) =>
      control.parentElement.contains(document.elementFromPoint(x + width / 2, y));
    return isOnTop(top + 1) && isOnTop(bottom - 1) ? [] : control.outerHTML.slice(-120);
  });
}

describeIfInstalled(CHROMIUM, 'the console, used for the first time', () => {
  let service;
  const desk = useDesk(async () => {
    const json = (response) => response.setHeader('content-type', 'application/json');
    service = await startSkill({
      books: (_request, response) => json(response).end('{"title":"Emma"}'),
      escaped: (_request, response) =>
        json(response)
          .writeHead(500)
          .end(String.raw`{"error":"Z\u00fcrich ist \"zu\""}`),
    });
    writeFileSync(join(desk.gateway.folder, 'books.json'), JSON.stringify(BOOKS));
    desk.gateway.configure({
      plans: { pro: { default: ['15/minute', '10000/month'] } },
      defaultPlan: 'pro',
      skills: { escaped: { url: `${service.url}/escaped` } },
      services: { books: { openapi: 'books.json', url: service.url, include: ['*'] } },
    });
    const { code, stderr } = await desk.gateway.cli(['sync']);
    if (code !== 0) throw new Error(stderr);
  });
  afterAll(() => service.close());

  test("the empty Overview's commands make a call that works and changes nothing", async () => {
    const tab = await desk.open(desk.auditor);
    await tab.sees('Send a message');
    const script = (await tab.page.locator('main pre').allInnerTexts()).join('\n');
    expect(script).toContain('books_getBook');
    const { folder: cwd, env } = desk.gateway;
    const { stdout } = await promisify(execFile)('sh', ['-c', script], { cwd, env });
    expect(JSON.parse(stdout).result.status.state).toBe('completed');
  });

  test.each([
    { width: 1280, height: 800 },
    { width: 1366, height: 650 },
  ])('every dialog shows all of its controls at $width×$height', async (viewport) => {
    for (const account of ['acme', 'beta', 'gamma']) {
      await desk.gateway.send(await newCaller('pro', { account, subject: 'ann' }), 'escaped');
    }
    for (const terms of [{ limits: '9/day' }, { limits: '90/day', until: '1d' }]) {
      await desk.gateway.admin(desk.admin, 'PUT', '/accounts/acme/pools/default', terms);
    }
    const tab = await desk.open(desk.admin, '/account?id=acme', { viewport });
    async function check(opener, prepare?) {
      await tab.page.getByRole('button', { name: opener }).first().click();
      await tab.field('Reason').waitFor();
      await prepare?.();
      expect(await tab.faults()).toEqual([]);
      expect([opener, await tab.page.evaluate(hiddenControls)]).toEqual([opener, []]);
      await tab.confirm('Cancel');
    }
    const chooseEnd = () => tab.field('Ends').selectOption('At a chosen time');

    for (const opener of ['Renewal day', 'Suspend', 'Revert default']) await check(opener);
    await check('Edit default', () => tab.sees('Would be refused'));
    await check('Assign plan', () => tab.field('Plan').selectOption('pro').then(chooseEnd));
    await check('Erase tasks', async () => {
      await tab.field('Only the tasks of one person or program').check();
      await tab.field('Subject').fill('ann');
      await tab.sees('Erase its tasks in');
    });
    await check('New key', chooseEnd);

    await tab.button('New key').click();
    await tab.button('Make the key').click();
    await tab.sees('To make a first call');
    expect(await tab.page.evaluate(hiddenControls)).toEqual([]);
    await tab.field('I have stored the key').check();
    await tab.confirm('Done');
    await check('Revoke');
    await check('Rotate', async () => {
      await tab.field('The old key ends').selectOption('At once');
      await tab.sees('Calls with the old key fail from now on');
    });
  });

  test('skills, operators and causes are found whatever their accents and escapes', async () => {
    const operator = await newOperator('admin', 'Zoë Example');
    await desk.gateway.admin(operator, 'PATCH', '/accounts/delta', { renewsOn: 2 });
    await desk.gateway.send(await newCaller('pro', { account: 'delta' }), 'escaped');
    const tab = await desk.open(desk.auditor, '/skills?q=BUCHER');
    await tab.sees('1 skill');
    await tab.sees('Liest Bücher');
    await tab.goTo('Changes');
    await tab.filter('Operator', 'zoe');
    expect((await tab.rows(1))[0]).toContain('Zoë Example');
    await tab.page.goto(`${desk.gateway.adminUrl}/tasks?account=delta&q=zurich`);
    await tab.page.locator('main tbody a[href^="/tasks/"]').first().click();
    await tab.sees(String.raw`{"error":"Zürich ist \"zu\""}`);
  });
});
