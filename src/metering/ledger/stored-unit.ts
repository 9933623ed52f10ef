import { Injectable, type OnModuleInit } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import type { Settings, Snapshot } from '../../catalog/snapshot.js';
import { DEFAULT_UNIT } from '../../contract/amounts.js';
import { isSameUnit, type Limits } from '../../contract/limits.js';
import { Database } from '../../platform/database/database.js';
import { UserError } from '../../platform/errors.js';
import { OverrideStore } from '../policy/policy-tables.js';

const hasBudget = (limits: Limits): boolean => limits.some(({ unit }) => unit === 'cost');

function saysNothingOfCosts({ unit, skills, plans }: Snapshot): boolean {
  if (unit !== DEFAULT_UNIT || [...skills.values()].some(({ cost }) => cost)) return false;
  return ![...plans.values()].flatMap((pools) => [...pools.values()]).some(hasBudget);
}

/** Costs are stored as bare numbers, so their unit may change only while there are none. */
@Injectable()
export class StoredUnit implements OnModuleInit {
  constructor(
    private readonly database: Database,
    private readonly config: ConfigService<Settings, true>,
  ) {}

  async onModuleInit(): Promise<void> {
    const snapshot = await this.check(this.config.get('snapshot'));
    await this.store(snapshot);
    this.config.set('snapshot', snapshot);
  }

  /**
   * Resolves to the snapshot to serve. If costs, or overrides' budgets, are stored in another unit,
   * a file with no amounts of its own gets that unit, and any other a UserError.
   */
  async check(snapshot: Snapshot): Promise<Snapshot> {
    const { unit, formerUnit = unit } = snapshot;
    const { adminPrisma } = this.database;
    const { unit: stored } = await adminPrisma.gatewayState.findFirstOrThrow();
    if (stored === unit) return snapshot;
    const carriesOver =
      stored === null || [unit, formerUnit].some((name) => isSameUnit(stored, name));
    if (!carriesOver && ((await this.hasCosts()) || (await this.hasBudgets()))) {
      if (saysNothingOfCosts(snapshot)) return { ...snapshot, unit: stored };
      throw new UserError(
        `unit: cannot change to ${unit}, because the database holds amounts in ${stored}, ` +
          `which would be read as ${unit}. Set \`unit: ${stored}\` or, if they are to carry over ` +
          `one for one, add \`formerUnit: ${stored}\`.`,
      );
    }
    return snapshot;
  }

  /** Records the unit of a snapshot that `check` has returned. */
  async store({ unit }: Snapshot): Promise<void> {
    await this.database.adminPrisma.$executeRaw`
      UPDATE gateway_state SET unit = ${unit} WHERE unit IS DISTINCT FROM ${unit}`;
  }

  private async hasBudgets(): Promise<boolean> {
    const store = new OverrideStore(this.database.adminPrisma);
    const byTarget = [
      ...(await store.of('plan')).values(),
      ...(await store.of('account')).values(),
    ];
    return byTarget.flat().some(({ limits }) => hasBudget(limits));
  }

  private async hasCosts(): Promise<boolean> {
    const [{ found }] = await this.database.adminPrisma.$queryRaw<[{ found: boolean }]>`
      SELECT EXISTS (SELECT FROM running_calls WHERE hold > 0)
          OR EXISTS (SELECT FROM pending_totals WHERE cost > 0)
          OR EXISTS (SELECT FROM credits)
          OR EXISTS (SELECT FROM daily_totals WHERE cost > 0) AS found`;
    return found;
  }
}
