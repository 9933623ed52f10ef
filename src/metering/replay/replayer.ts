import { Injectable } from '@nestjs/common';
import { Catalog } from '../../catalog/catalog.js';
import { poolsOf, requireNames } from '../../catalog/file/names.js';
import { TOTAL } from '../../contract/limits.js';
import { PERIOD_MS, startOf } from '../../contract/periods.js';
import { invalidField } from '../../contract/problem.js';
import type { ReplayProgress, ReplayResult } from '../../contract/schemas/index.js';
import { Database } from '../../platform/database/database.js';
import { ChangeStore } from '../policy/change-store.js';
import { LedgerSlicer, type CallFilter, type Slice } from '../ledger/slices.js';
import { PolicyStore } from '../policy/policy-store.js';
import { AccountStore } from '../policy/policy-tables.js';
import { limitView, termsInForce } from '../policy/policy.js';
import { creditHistory } from './credit-history.js';
import { MissingQuantities } from './missing-quantities.js';
import { PastCalls, type Detail } from './past-calls.js';
import { Proposal, type Request } from './proposal.js';
import { Simulation } from './simulation.js';

export type ReplayWork = AsyncGenerator<ReplayProgress, ReplayResult>;

const DEFAULT_SPAN_MS = 7 * PERIOD_MS.day;
// Few enough that deciding them holds up the calls being served for milliseconds only.
const ROWS_PER_SLICE = 20_000;
// Roughly the share of the time that goes to finding the accounts.
const SURVEY_SHARE = 0.3;

/** Estimates what an override, or other prices, would have done. */
@Injectable()
export class Replayer {
  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly policies: PolicyStore,
    private readonly slicer: LedgerSlicer,
  ) {}

  /** Checks the request, and returns the work: it yields progress and returns the result. */
  async start(request: Request, signal: AbortSignal): Promise<ReplayWork> {
    const [file, db] = [this.catalog.current, this.database.adminPrisma];
    requireNames(file, request);
    const unknown = Object.keys(request.costs ?? {}).find((skill) => !file.skills.has(skill));
    if (unknown) throw invalidField('costs', `there is no skill ${JSON.stringify(unknown)}`);
    await this.policies.refresh();
    let plan = request.plan ?? null;
    if (request.account !== undefined) {
      const { id, tokenPlan } = await new AccountStore(db).one(request.account);
      plan ??= termsInForce(file, this.policies.of(id, tokenPlan), Date.now()).plan;
    }
    const suspensions = await new ChangeStore(db).suspensions(request.account);
    return this.run(request, new Proposal(file, this.policies, request, plan, suspensions), signal);
  }

  private async *run(request: Request, proposal: Proposal, signal: AbortSignal): ReplayWork {
    const { plan, account, pool } = request;
    const extent = await this.slicer.extent();
    const to = request.to?.getTime() ?? extent.to;
    const from = request.from?.getTime() ?? to - DEFAULT_SPAN_MS;
    const span = { from: Math.max(from, extent.from), to: Math.min(to, extent.to) };
    const filter = { plan, account, pool: proposal.onlyPool(), ...span };
    const missing = new MissingQuantities(request.costs);
    const past = new PastCalls(this.database, filter);
    const simulation = new Simulation((id) => proposal.treatmentOf(id), proposal.pricing(), span);

    const { slices, detail } = yield* this.survey(filter, proposal, past, simulation, signal);
    let slicesLeft = slices.length;
    for await (const calls of past.callsInEach(slices, detail)) {
      signal.throwIfAborted();
      for (const call of calls) {
        simulation.play(call);
        missing.note(call);
      }
      const left = ((1 - SURVEY_SHARE) * --slicesLeft) / slices.length;
      yield { attempts: simulation.total.attempts, fraction: 1 - left };
    }
    return {
      plan: plan ?? null,
      account: account ?? null,
      pool: pool ?? null,
      missingQuantities: missing.list(),
      from: new Date(from).toISOString(),
      to: new Date(to).toISOString(),
      limits: proposal.limits().map(limitView),
      ...simulation.result(request.top, request.limits !== undefined),
    };
  }

  /**
   * Finds who made attempts, since what they used earlier or under another plan counts too.
   * Returns the slices to play, oldest first, from as far back as their limits reach.
   */
  private async *survey(
    filter: CallFilter,
    proposal: Proposal,
    past: PastCalls,
    simulation: Simulation,
    signal: AbortSignal,
  ) {
    const { from, to } = filter;
    const slices: Slice[] = [];
    const detail: Detail = { hasMembers: false, hasTotals: false };
    const pools = [...(filter.pool === undefined ? poolsOf(proposal.file) : [filter.pool]), TOTAL];
    // Totals count the calls in other pools too.
    const allPools = { ...filter, pool: undefined };
    const accountStore = new AccountStore(this.database.adminPrisma);
    const surveyed = new Set<string>();
    let reach = from;
    for await (const slice of this.slicer.slices(allPools, ROWS_PER_SLICE, signal)) {
      const accounts = (await past.noteAccountsIn(slice)).filter((id) => !surveyed.has(id));
      for (const { id, tokenPlan } of accounts.length > 0
        ? await accountStore.tokenPlans(accounts)
        : []) {
        proposal.tokenPlans.set(id, tokenPlan);
      }
      for (const account of accounts) {
        surveyed.add(account);
        const { today, proposed, renewsOn } = simulation.stateOf(account).treatment;
        const limitsOf = (pool: string) => [...(today(pool) ?? []), ...(proposed(pool) ?? [])];
        for (const limit of pools.flatMap(limitsOf)) {
          reach = Math.min(reach, proposal.reachOf(limit, from, renewsOn));
          detail.hasMembers ||= limit.scope === 'member';
        }
        detail.hasTotals ||= limitsOf(TOTAL).length > 0;
      }
      slices.push(slice);
      yield { attempts: 0, fraction: (SURVEY_SHARE * (to - slice.from)) / (to - from) };
    }
    if (detail.hasTotals) {
      const since = { account: filter.account, from: startOf('day', reach) };
      proposal.credits = await creditHistory(this.database, since, signal);
      if (proposal.credits.size > 0) reach = since.from;
    }
    const earlier = { ...allPools, from: reach, to: from };
    for await (const slice of this.slicer.slices(earlier, ROWS_PER_SLICE, signal))
      slices.push(slice);
    return { slices: slices.reverse(), detail };
  }
}
