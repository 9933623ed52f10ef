import { newCaller } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { importLargeService } from '../support/large-service.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, 'the console with 1,200 skills', () => {
  const desk = useDesk((config) => {
    const plans = { ...config.plans, collector: { rare: '1/day' } };
    const skills = { ...config.skills, broken: { url: `${desk.skill.url}/status/422` } };
    return importLargeService(desk.gateway, desk.skill.url, { ...config, plans, skills });
  });
  const SERVICES = 3;

  beforeAll(async () => {
    const caller = await newCaller('roomy');
    const parts = [{ kind: 'data', data: {} }];
    for (const skill of ['echo', 'archive_report1', 'archive_report500']) {
      await desk.gateway.send(caller, skill, { parts });
    }
  });

  test('keeps the overview short, and pages and searches the skills', async () => {
    const tab = await desk.open(desk.auditor);
    await tab.rows(12);
    await tab.link('All 1,202 skills').click();
    const rows = await tab.rows(SERVICES + 25);
    expect(rows[0]).toMatch(
      /archive\s+rest\s+1,200\s+Failing\s+1 skill failing\s+2\s+0\s+1\s+0 of 256/,
    );

    await tab.button('Next').click();
    await tab.button('echo').waitFor({ state: 'detached' });
    await tab.button('Previous').click();
    await tab.button('echo').waitFor();
    await tab.field('Search').fill('report 1199');
    expect((await tab.rows(SERVICES + 1)).at(-1)).toMatch(/archive_report1199.*rare\s+Idle/s);
  });

  test.each(['light', 'dark'])(
    'leads from a failing skill to the cause, in %s',
    async (colorScheme) => {
      const tab = await desk.open(desk.auditor, '/skills', { colorScheme });
      expect(await tab.faults()).toEqual([]);
      await tab.field('Health').selectOption('Failing');
      await tab.rows(SERVICES + 1);
      await tab.button('archive_report500').click();
      await tab.sees('"minimum": 500');
      expect(await tab.faults()).toEqual([]);

      await tab.link('Failed tasks, with their causes').click();
      await tab.rows(1);
      await tab.page.locator('main tbody a[href^="/tasks/"]').first().click();
      await tab.sees(/^HTTP 500: .*The skill said 500/);
      expect(await tab.faults()).toEqual([]);
    },
  );

  test('warns of a skill that rejects nearly every call, and lists those calls as free', async () => {
    const caller = await newCaller('roomy');
    for (let call = 0; call < 10; call++) await desk.gateway.send(caller, 'broken');
    const tab = await desk.open(desk.auditor);
    await tab.sees('broken: 10 rejected');
    await tab.goTo('Calls');
    await tab.field('Billing').selectOption('Any billable');
    await tab.rows(2);
    await tab.field('Billing').selectOption('Not billable');
    await tab.rows(11);
  });
});
