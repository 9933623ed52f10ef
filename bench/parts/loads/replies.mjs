import { compare, WARM_UP_CALLS, warmUp } from '../../support/measure.mjs';
import { median, withSpread } from '../../support/report.mjs';
import { REQUESTS } from '../../support/wrk.mjs';

const SIZES = { modest: '10 KB', medium: '100 KB', large: '1 MB' };
const SMALL_CALLS = { warmUpCalls: WARM_UP_CALLS / 2 };
const LEAST_RATIO = 0.85;

/** Large replies, against the official server. */
export async function replies(stage, options) {
  const rows = [];
  for (const [skill, size] of Object.entries(SIZES)) {
    // New ones for each size, as the official server keeps every task in memory.
    const gateway = await stage.startGateway(`replies_${skill}`);
    const sdk = await stage.startRival('sdk-server');
    const load = { connections: 16, seconds: 4 };
    const contenders = {
      gateway: {
        name: `Ostiary, ${size}`,
        server: gateway,
        request: REQUESTS.base(skill),
        ...load,
      },
      sdk: { name: `@a2a-js/sdk, ${size}`, server: sdk, request: REQUESTS.v1(skill), ...load },
    };
    // Large calls are too few to have the code compiled.
    await warmUp(stage, { ...contenders.gateway, ...SMALL_CALLS, request: REQUESTS.base() });
    await warmUp(stage, { ...contenders.sdk, ...SMALL_CALLS, request: REQUESTS.v1() });
    const figures = await compare(stage, contenders, options);
    await Promise.all([gateway.stop(), sdk.stop()]);

    const ratio = median(figures('gateway', 'rate')) / median(figures('sdk', 'rate'));
    rows.push({
      name: `Replies of ${size}`,
      measured: withSpread(figures('gateway', 'rate'), 'calls/s'),
      compared: `${ratio.toFixed(2)}× the SDK server's ${withSpread(figures('sdk', 'rate'), 'calls/s')}`,
      target: `≥ ${LEAST_RATIO}×`,
      isMet: ratio >= LEAST_RATIO,
    });
  }
  return rows;
}
