import { CHROMIUM } from '../console/support/browser.js';
import { useDesk } from '../console/support/desk.js';
import { newCaller } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';

describeIfInstalled(CHROMIUM, 'leaving in the console', () => {
  const desk = useDesk();

  test('a change of the file reads as an override does', async () => {
    const { gateway, admin, skill } = desk;
    const plans = { basic: { default: ['3/hour', '9/day'] }, roomy: { default: 'unlimited' } };
    gateway.configure({ plans, skills: { echo: { url: `${skill.url}/echo` } } });
    await gateway.admin(admin, 'POST', '/reload');
    const tab = await desk.open(admin, '/changes?plan=basic');
    await tab.rows(1);
    await tab.sees('3 per hour');
  });

  test('an admin suspends a member, and forgets it with the whole dialog in view', async () => {
    const caller = await newCaller('roomy', { account: 'acme', subject: 'ann' });
    await desk.gateway.send(caller, 'echo');
    const tab = await desk.open(desk.admin, '/account?id=acme');
    await tab.page.setViewportSize({ width: 1366, height: 650 });
    await tab.button('Suspend a member').click();
    await tab.field('Subject').fill('ann');
    await tab.confirm('Suspend member');
    await tab.isTold('The member is suspended.');

    await tab.button('Forget').click();
    await tab.field('Subject').fill('ann');
    await tab.page.getByRole('checkbox').check();
    const { y, height } = await tab.button('Forget member').boundingBox();
    expect(y + height).toBeLessThan(650);
    expect(await tab.faults()).toEqual([]);
    await tab.button('Forget member').click();
    await tab.sees('Its records are now under forgotten-');
    expect((await desk.gateway.send(caller, 'echo')).status).toBe(403);
  });
});
