// `npm start`: the example skills, with the gateway in front of them.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Children } from './launch/children.mjs';
import { EXECUTABLE, gatewayEnvironment, isReady, ostiary } from './launch/gateway-command.mjs';
import { requireFreePort } from './launch/ports.mjs';
import { welcome } from './launch/welcome.mjs';
import { messageOf, runCommand, SetupError } from './setup-error.mjs';

const SERVICE = new URL('service.mjs', import.meta.url);

/** @param {Children} children */
function stopOnSignals(children) {
  /** @type {number | undefined} */
  let firstAt;
  /** @param {string} signal */
  const onSignal = (signal) => {
    if (firstAt === undefined) {
      firstAt = Date.now();
      children.end();
      console.log('\nStopping once the running calls finish. Ctrl-C again stops at once.');
    } else if (signal === 'SIGINT' && Date.now() - firstAt > 1000) {
      // Sooner, it is the same key press: npm passes on the signal that the terminal also sent.
      children.kill();
    }
  };
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, onSignal);
}

/**
 * npm passes SIGTERM to the shell that runs this script, which may die without passing it on.
 * @param {Children} children
 */
function stopWithNpm(children) {
  if (process.env.npm_lifecycle_event !== 'start') return;
  const shell = process.ppid;
  setInterval(() => {
    if (process.ppid !== shell) children.end();
  }, 200).unref();
}

/** @param {Children} children */
async function serve(children) {
  const signal = children.ending;
  const { env, url, publicAddress, adminAddress } = await gatewayEnvironment();
  await requireFreePort(publicAddress, 'PORT');
  await requireFreePort(adminAddress, 'OSTIARY_ADMIN_PORT');

  const serviceEnv = { ...env, EXAMPLES_HOST: '127.0.0.1', EXAMPLES_PORT: '0' };
  const service = children.start('The example service', SERVICE, [], serviceEnv);
  const [serviceUrl] = await once(service, 'message', { signal });

  const gatewayEnv = { ...env, EXAMPLES_URL: serviceUrl };
  children.start('The gateway', EXECUTABLE, ['serve'], gatewayEnv);
  while (!(await isReady(url))) await sleep(100, undefined, { signal });

  const demo = ['--account', 'demo', '--plan', 'pro'];
  const [token, key, consoleLink] = await Promise.all([
    ostiary(['token', ...demo], gatewayEnv),
    // The gateway is useful without its portal or its console, so show the reason and go on.
    ostiary(['keys', 'create', ...demo, '--name', 'npm start', '--ttl', '1d'], gatewayEnv).catch(
      messageOf,
    ),
    ostiary(['console'], gatewayEnv).catch(messageOf),
  ]);
  signal.throwIfAborted();
  console.log(welcome({ url, token, key, consoleLink }));
  await once(signal, 'abort');
}

await runCommand(async () => {
  const children = new Children();
  stopOnSignals(children);
  stopWithNpm(children);
  try {
    await serve(children);
  } catch (error) {
    if (!children.ending.aborted) throw error;
  } finally {
    await children.stop();
  }
  if (children.failure) throw new SetupError(children.failure);
});
