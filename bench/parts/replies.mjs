import { compare } from '../support/measure.mjs';
import { REPLY_BYTES } from '../support/nginx.mjs';
import { median, withSpread } from '../support/report.mjs';
import { REQUESTS } from '../support/wrk.mjs';

export async function replies(stage, options) {
  const server = await stage.startGateway('replies');
  const contenders = {
    medium: { name: 'Replies of 100 KB', server, request: REQUESTS.base('medium'), seconds: 4 },
    large: { name: 'Replies of 1 MB', server, request: REQUESTS.base('large'), seconds: 4 },
  };
  const figures = await compare(stage, contenders, options);
  await server.stop();

  const nsPerByte = (key) => 1e9 / median(figures(key, 'rate')) / REPLY_BYTES[key];
  const row = (key) => ({
    name: contenders[key].name,
    measured: withSpread(figures(key, 'rate'), 'calls/s'),
    compared: `${nsPerByte(key).toFixed(1)} ns per byte`,
  });
  const isMet = nsPerByte('large') <= nsPerByte('medium');
  return [row('medium'), { ...row('large'), target: 'no worse', isMet }];
}
