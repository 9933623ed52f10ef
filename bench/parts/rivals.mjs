import { compare, WARM_UP_CALLS } from '../support/measure.mjs';
import { startNginxProxy } from '../support/nginx.mjs';
import { median, whole, withSpread } from '../support/report.mjs';
import { REQUESTS } from '../support/wrk.mjs';

/** The standard load against the gateway and against servers that do less. */
export async function rivals(stage, options) {
  const gateway = await stage.startGateway('rivals');
  const sdk = await stage.startRival('sdk-server');
  const bare = await stage.startRival('bare-proxy');
  const nginx = await startNginxProxy(stage.skill);
  const alone = (name, server, request) => ({
    name: `${name}, one connection`,
    server,
    request,
    connections: 1,
    seconds: 3,
  });
  const contenders = {
    gateway: {
      name: 'Ostiary',
      server: gateway,
      request: REQUESTS.base(),
      warmUpCalls: WARM_UP_CALLS,
    },
    sdk: {
      name: '@a2a-js/sdk server',
      server: sdk,
      request: REQUESTS.v1(),
      warmUpCalls: WARM_UP_CALLS,
    },
    bare: {
      name: 'Bare Node proxy',
      server: bare,
      request: REQUESTS.proxied(),
      warmUpCalls: WARM_UP_CALLS,
    },
    nginx: { name: 'nginx proxy', server: nginx, request: REQUESTS.proxied() },
    skillAlone: alone('The skill', stage.skill, REQUESTS.proxied()),
    bareAlone: alone('Bare Node proxy', bare, REQUESTS.proxied()),
    sdkAlone: alone('@a2a-js/sdk server', sdk, REQUESTS.v1()),
    gatewayAlone: alone('Ostiary', gateway, REQUESTS.base()),
  };
  const figures = await compare(stage, contenders, options);
  await Promise.all([gateway, sdk, bare, nginx].map((server) => server.stop()));

  const rateRow = (key, least, ours = 'gateway') => {
    const ratio = median(figures(ours, 'rate')) / median(figures(key, 'rate'));
    return {
      name: contenders[key].name,
      measured: withSpread(figures(key, 'rate'), 'calls/s'),
      compared: `Ostiary is ${ratio.toFixed(2)}×`,
      ...(least && { target: `≥ ${least}×`, isMet: ratio >= least }),
    };
  };
  const skillUs = median(figures('skillAlone', 'medianUs'));
  const added = (key) => figures(key, 'medianUs').map((us) => us - skillUs);
  const latencyRatio = median(added('gatewayAlone')) / median(added('bareAlone'));
  return [
    { name: 'Ostiary, standard load', measured: withSpread(figures('gateway', 'rate'), 'calls/s') },
    { name: 'CPU per call: gateway', measured: withSpread(figures('gateway', 'serverUs'), 'µs') },
    {
      name: 'CPU per call: PostgreSQL',
      measured: withSpread(figures('gateway', 'databaseUs'), 'µs'),
    },
    rateRow('sdk', 2),
    rateRow('bare', 0.27),
    rateRow('nginx'),
    rateRow('sdkAlone', 0.4, 'gatewayAlone'),
    {
      name: 'Latency added, one connection',
      measured: withSpread(added('gatewayAlone'), 'µs'),
      compared: `${latencyRatio.toFixed(1)}× the bare proxy's ${whole(median(added('bareAlone')))} µs`,
    },
  ];
}
