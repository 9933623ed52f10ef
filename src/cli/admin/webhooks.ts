import type { AdminClient } from '../../contract/client.js';
import {
  droppedPhrase,
  PAUSED_ADVICE,
  recoveryAdvice,
} from '../../contract/phrases/dropped-events.js';
import type { DroppedEntries, WebhookView } from '../../contract/schemas/index.js';
import { formatCount, formatLatency, printable } from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import { facts } from '../table.js';
import { print, printJson } from '../terminal.js';
import { connect } from './toolkit/client.js';
import { group, type AdminCommand, type CommonOptions } from './toolkit/command.js';
import { routeCommand } from './toolkit/route-command.js';
import { zonedTime } from './toolkit/times.js';

const NONE = 'There are no webhooks. Add them under `webhooks` in the configuration, and reload.';

function describeDropped(entries: DroppedEntries): [string, string][] {
  const times = new Set([entries.firstAt, entries.lastAt].map(zonedTime));
  return [
    ['Dropped', `${droppedPhrase(entries)}; ${[...times].join(' to ')}`],
    ['To recover', recoveryAdvice(entries)],
  ];
}

function describe(webhook: WebhookView): string[] {
  const { name, origin, status, events, waitingSince, nextAttemptAt, lastDeliveredAt } = webhook;
  const { lastError, pausedAt, dropped } = webhook;
  const backlog = events.map(({ type, backlog }) => `${formatCount(backlog)} ${type}`);
  return facts([
    ['Webhook', name],
    ['Receiver', origin],
    ['Status', status],
    ['Paused', pausedAt ? `${zonedTime(pausedAt)}. ${PAUSED_ADVICE}` : undefined],
    ['To resume', pausedAt ? `ostiary webhooks test ${name}` : undefined],
    ['Backlog', backlog.join(', ')],
    ['Waiting since', waitingSince ? zonedTime(waitingSince) : undefined],
    ['Next attempt', nextAttemptAt ? zonedTime(nextAttemptAt) : undefined],
    ['Last delivered', lastDeliveredAt ? zonedTime(lastDeliveredAt) : 'never'],
    ['Last error', lastError ? `${lastError.message}, at ${zonedTime(lastError.at)}` : undefined],
    ...dropped.flatMap(describeDropped),
  ]);
}

const list = routeCommand({
  usage: 'list',
  summary: "Show each webhook's backlog, last error and dropped events.",
  examples: ['ostiary webhooks'],
  route: 'listWebhooks',
  show: ({ webhooks }) => print(...(webhooks.length > 0 ? webhooks.map(describe) : [[NONE]])),
});

async function onlyName(api: AdminClient): Promise<string> {
  const names = (await api.call('listWebhooks')).webhooks.map(({ name }) => name);
  if (names.length === 0) throw new UserError(NONE);
  if (names.length > 1) throw new UserError(`Name one of ${printable(names.join(', '))}.`);
  return names[0]!;
}

const test: AdminCommand = {
  usage: 'test [name]',
  summary: 'Send a signed test event. If it is accepted, a pause ends.',
  examples: ['ostiary webhooks test billing'],
  async run(given: string | undefined, options: CommonOptions) {
    const api = connect(options);
    const name = given ?? (await onlyName(api));
    const result = await api.call('testWebhook', { params: { name } });
    if (options.json) printJson(result);
    if (!result.delivered) {
      throw new UserError(printable(`${name} did not accept the test event. ${result.error}.`));
    }
    const accepted = `${name} accepted the test event in ${formatLatency(result.durationMs)}.`;
    if (!options.json) print([printable(accepted)]);
  },
};

export const addWebhooksCommand = group('webhooks', 'Check and test the webhooks.', [list, test]);
