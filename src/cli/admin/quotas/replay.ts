import { Argument, InvalidArgumentError, Option } from 'commander';
import { parseDocument } from 'yaml';
import type { AdminClient } from '../../../contract/client.js';
import { costSchema, formatCost } from '../../../contract/costs.js';
import type { ReplayBody, ReplayResult, WrittenCost } from '../../../contract/schemas/index.js';
import { countOf, describeMissingQuantities, shellWord } from '../../../contract/wording.js';
import { UserError } from '../../../platform/errors.js';
import { advise, note, print, printJson, prose, StatusLine } from '../../terminal.js';
import { connect } from '../toolkit/client.js';
import { standalone, type CommonOptions } from '../toolkit/command.js';
import { retentionNotes } from '../toolkit/list-command.js';
import { single, TIME_RANGE, wholeNumber } from '../toolkit/options.js';
import { readEnd, readRange, type RangeOptions } from '../toolkit/times.js';
import { choosePool, grantFor, LIMITS_HELP, OVERRIDE_OPTIONS, readLimits } from './overrides.js';
import { findPlan } from './plans.js';
import { replayView } from './replay-view.js';

type Costs = Record<string, WrittenCost>;

interface ReplayOptions extends CommonOptions, RangeOptions {
  plan?: string;
  account?: string;
  pool?: string;
  grant?: boolean;
  until?: string;
  top?: number;
  cost?: Costs;
}

/** `skill=cost`, with the cost in YAML, as the configuration file has it. */
function addCost(written: string, earlier: Costs = {}): Costs {
  const [, skill, yaml] = /^\s*([^=]+?)\s*=(.+)$/s.exec(written) ?? [];
  const document = parseDocument(yaml ?? '', { schema: 'failsafe' });
  if (document.errors.some(({ code }) => code === 'DUPLICATE_KEY')) {
    throw new InvalidArgumentError('A key or a quantity is given twice.');
  }
  if (skill === undefined || document.errors.length > 0) {
    const measured = "'answer={max: 0.25, per: {usage.tokens: 3/1000000}}'";
    throw new InvalidArgumentError(`Expected a skill and its cost: search=0.002, or ${measured}.`);
  }
  if (Object.hasOwn(earlier, skill)) throw new InvalidArgumentError('The skill is given twice.');
  const { data, error } = costSchema.safeParse(document.toJS());
  if (data) return { ...earlier, [skill]: formatCost(data) };
  const problems = error.issues.map(
    ({ path, message }) => `${['cost', ...path].join('.')}: ${message}.`,
  );
  throw new InvalidArgumentError(problems.join(' '));
}

function replayWithProgress(api: AdminClient, body: ReplayBody): Promise<ReplayResult> {
  let done = { attempts: 0, fraction: 0 };
  const statusLine = new StatusLine(
    () => `Replaying: ${Math.floor(100 * done.fraction)}%, ${countOf(done.attempts, 'attempt')}`,
  );
  return api.replay(body, (progress) => (done = progress)).finally(() => statusLine.stop());
}

function commandToApply(result: ReplayResult, limits: string[], options: ReplayOptions): string {
  const { account, plan, pool } = result;
  const flags = ['--pool', pool!];
  if (options.grant !== undefined) flags.push(options.grant ? '--grant' : '--no-grant');
  if (options.until !== undefined) flags.push('--until', options.until);
  if (options.until !== undefined && options.tz !== 'UTC') flags.push('--tz', options.tz);
  if (options.url !== undefined) flags.push('--url', options.url);
  const owner = account ?? plan!;
  const operands = [owner, ...limits];
  const rest = owner.startsWith('-') ? [...flags, '--', ...operands] : [...operands, ...flags];
  return ['ostiary', account === null ? 'plans' : 'accounts', 'set', ...rest]
    .map(shellWord)
    .join(' ');
}

async function replay(words: string[], options: ReplayOptions): Promise<void> {
  const { plan, account, top, cost: costs } = options;
  if (plan === undefined && account === undefined) {
    throw new UserError(
      'Say whose calls to replay: ostiary replay --plan pro 10/minute, or --account.',
    );
  }
  if (words.length === 0 && !costs) {
    throw new UserError('Say what to try: limits such as 10/minute, or --cost search=0.002.');
  }
  const [limits, range] = [words.length > 0 ? readLimits(words) : undefined, readRange(options)];
  const api = connect(options);
  const pool = limits ? await choosePool(api, options.pool) : options.pool;
  const holder = await (account === undefined
    ? findPlan(api, plan!)
    : api.call('getAccount', { params: { id: account } }));
  const grant = limits && grantFor(holder, pool!, options);
  const temporary = readEnd(options.until) ? true : undefined;
  const result = await replayWithProgress(api, {
    plan,
    account,
    pool,
    limits,
    grant,
    temporary,
    costs,
    top,
    ...range,
  });
  if (options.json) return printJson(result);

  const { unit } = await api.call('getGateway');
  const inForce = holder.pools.find((each) => each.pool === pool)?.limits;
  print(...replayView(result, { unit, triesLimits: !!limits, triesPrices: !!costs, inForce }));
  advise(...describeMissingQuantities(result), ...(await retentionNotes(api, range, 'calls')));
  if (result.attempts === 0) return;
  if (limits && result.limits.length === 0) {
    return advise(`The plan lacks the pool ${pool}. To try giving it, add --grant.`);
  }
  note(
    ...prose(
      'This is an estimate: callers might have acted otherwise. Nothing changed; to apply it:',
    ),
    ...(costs ? ["  set the skill's cost in the configuration file, and run: ostiary reload"] : []),
    ...(limits ? [`  ${commandToApply(result, limits, options)}`] : []),
  );
}

export const addReplayCommand = standalone({
  usage: 'replay',
  summary: 'Try limits or prices on past calls (default: the last 7 days).',
  examples: [
    'ostiary replay --plan pro 10/minute',
    'ostiary replay --plan pro 2/minute 200/day --pool expensive --during last-month',
    'ostiary replay --account acme 30/minute --from 2h',
    'ostiary replay --plan pro 50 USD/month --pool total --cost search=0.002',
    "ostiary replay --plan pro --cost 'answer={max: 0.25, per: {usage.tokens: 3/1000000}}'",
  ],
  inputs: [
    new Argument('[limits...]', LIMITS_HELP),
    single('--plan <plan>', "try them as this plan's override"),
    single('--account <id>', "try them as this account's override"),
    ...OVERRIDE_OPTIONS,
    new Option('--cost <skill=cost>', "a skill's price, as in the file; may be repeated").argParser(
      addCost,
    ),
    new Option('--top <count>', 'how many accounts to list (default: 20)').argParser(
      wholeNumber(1000),
    ),
    ...TIME_RANGE,
  ],
  run: replay,
});
