import { startReceiver } from '../events/receiver.js';
import { newCaller } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, "the console's webhooks", () => {
  let receiver;
  const desk = useDesk(async (config) => {
    receiver = await startReceiver();
    desk.gateway.configure({ ...config, webhooks: [receiver.hook('billing', ['calls'])] });
  });
  afterAll(() => receiver.close());

  test('shows a backlog and its cause, and a test event clears it', async () => {
    receiver.statusFor = () => 503;
    await desk.gateway.send(await newCaller('roomy'), 'echo');
    const tab = await desk.open(desk.admin);
    await tab.link('Webhooks').click();
    for (const text of ['Failing', 'Calls: 1', 'HTTP 503']) await tab.sees(text);
    await tab.button('Send a test event').click();
    await tab.sees('The receiver did not accept the test event. HTTP 503.');
    expect(await tab.faults()).toEqual([]);

    receiver.statusFor = () => 204;
    await tab.button('Send a test event').click();
    for (const text of ['accepted the test event', 'Working', 'Calls: 0']) await tab.sees(text);
    await tab.link('Changes').click();
    await tab.sees('Webhook billing');
  });

  test("gives a test's result with its time, and takes it away later", async () => {
    const tab = await desk.open(desk.admin, '/webhooks', { canSkipTime: true });
    await tab.button('Send a test event').click();
    const result = tab.page.getByText(/\d\d:\d\d:\d\d.*: The receiver accepted/);
    await result.waitFor();
    await tab.drawn();
    await tab.skip(61_000);
    await result.waitFor({ state: 'detached' });
  });

  test('shows a pause until a test event is accepted', async () => {
    receiver.statusFor = () => 410;
    await desk.gateway.send(await newCaller('roomy'), 'echo');
    const tab = await desk.open(desk.admin, '/webhooks');
    for (const text of ['Paused since', 'answered 410 Gone', 'Calls: 1']) await tab.sees(text);
    expect(await tab.faults()).toEqual([]);

    receiver.statusFor = () => 204;
    await tab.button('Send a test event').click();
    for (const text of ['Working', 'Calls: 0']) await tab.sees(text);
  });

  test('shows what was dropped, and how to get it back', async () => {
    const at = new Date().toISOString();
    const dropped = [
      { type: 'calls', cause: 'refused', count: 400, firstAt: at, lastAt: at, feedFrom: at },
    ];
    const tab = await desk.open(desk.admin, '/webhooks');
    // A real drop takes a week; test/events/webhooks.test.ts checks the API's side of it.
    await tab.page.route('**/admin/v1/webhooks', async (route) => {
      const [webhook] = (await (await route.fetch()).json()).webhooks;
      await route.fulfill({ json: { webhooks: [{ ...webhook, status: 'dropping', dropped }] } });
    });
    await tab.sees('Dropped: 400 ledger rows, refused for 7 days');
    await tab.sees(`ostiary calls --follow --json --from ${at}`);
    await tab.page.unrouteAll({ behavior: 'ignoreErrors' });
  });

  test('offers an auditor no test event', async () => {
    const tab = await desk.open(desk.auditor, '/webhooks');
    await tab.sees(receiver.url);
    expect(await tab.button('Send a test event').count()).toBe(0);
  });
});
