import type { Checkpoint, Finding } from '../contract/schemas/index.js';
import { digestOf } from '../platform/digest.js';
import { readStatement, type Chain, type Statement, type StoredSeal } from './chain.js';
import { lostPageFinding, sealFinding, type Findings } from './findings.js';
import { isSigned, keyIdOf } from './keys.js';
import { latePageId, pageId } from './pages.js';

const SEALS_PER_READ = 2000;

/** Checks the seals in order, and works out from them what each page should now be. */
export class ChainCheck {
  /** The number of the last seal that has been checked. */
  position = 0;
  horizon = 0;
  acceptedAt?: number;
  readonly amended = { purged: 0, forgotten: 0 };
  /** The digest of each page that should exist, by its id. */
  readonly pages = new Map<string, string>();
  // Late pages, cuts and seals of another key are faults until an admin accepts them.
  readonly latePages = new Map<string, { seal: number; earliest: number }>();
  private cuts: Finding[] = [];
  private lastForeignSeal?: number;

  private previous = '';
  private readonly keyIds: Set<string>;
  private digestAtCheckpoint?: string;

  constructor(
    private readonly chain: Chain,
    private readonly findings: Findings,
    private readonly checkpoint?: Checkpoint,
  ) {
    this.keyIds = new Set([chain.keys.id]);
  }

  /** Checks some of the seals up to `head`. Resolves to whether more remain. */
  async advance(head: number): Promise<boolean> {
    if (this.position >= head) return false;
    const seals = await this.chain.read(this.position, head, SEALS_PER_READ);
    for (const seal of seals) this.check(seal);
    return seals.length === SEALS_PER_READ;
  }

  /** The faults that can be judged only once every seal has been read. */
  conclusions(): Finding[] {
    const seal = this.lastForeignSeal;
    const message =
      `The seals up to ${seal} cannot be checked, because another secret made some of them. ` +
      'If it was changed on purpose, an admin can run "ostiary seals accept".';
    const secret = seal === undefined ? [] : [sealFinding('secret_changed', seal, message)];
    const fault = this.checkpoint && this.faultOf(this.checkpoint);
    const checkpoint = fault ? [sealFinding('checkpoint', this.checkpoint.seal, fault)] : [];
    return [...checkpoint, ...secret, ...this.cuts];
  }

  private faultOf(checkpoint: Checkpoint): string | undefined {
    const { seal, digest, publicKey } = checkpoint;
    if (!isSigned(checkpoint)) return "The checkpoint's signature does not match it.";
    if (seal > this.position) {
      return `The history was cut back: the checkpoint has seal ${seal}, and the last is ${this.position}.`;
    }
    if (!this.keyIds.has(keyIdOf(publicKey))) {
      return 'The checkpoint was signed by a key that made none of these seals.';
    }
    if (this.digestAtCheckpoint === digest) return undefined;
    return `The history was rewritten: seal ${seal} is not the one that the checkpoint names.`;
  }

  private check({ number, statement: text, mac }: StoredSeal): void {
    const broken = (message: string) =>
      this.findings.add(sealFinding('seal_broken', number, message));
    const { keys } = this.chain;
    const statement = readStatement(text);
    const isAuthentic = mac === keys.macOf('seal', text);
    const expected = this.position + 1;
    if (number === expected + 1) broken(`Seal ${expected} was removed.`);
    if (number > expected + 1) broken(`Seals ${expected} to ${number - 1} were removed.`);

    if (!statement || (!isAuthentic && statement.key === keys.id)) {
      broken(`Seal ${number} was changed or forged.`);
    } else if (statement.number !== number) {
      broken(`Seal ${statement.number} was moved to the place of seal ${number}.`);
    } else if (number === expected && statement.previous !== this.previous) {
      broken(`Seal ${number} does not follow from seal ${this.position}, so one was replaced.`);
    } else if (!isAuthentic) {
      this.lastForeignSeal = number;
    }

    this.position = number;
    this.previous = digestOf(text);
    if (number === this.checkpoint?.seal) this.digestAtCheckpoint = this.previous;
    if (statement) this.apply(statement, isAuthentic);
  }

  private apply(statement: Statement, isAuthentic: boolean): void {
    const { number, at, added = [], amended = [], late, clockStep } = statement;
    this.horizon = statement.horizon;
    this.keyIds.add(statement.key);
    added.forEach((digest, index) => this.pages.set(pageId(number, index), digest));
    late?.pages.forEach((digest, index) => {
      this.pages.set(latePageId(number, index), digest);
      this.latePages.set(latePageId(number, index), { seal: number, earliest: late.earliest });
    });
    if (clockStep) {
      // Another replica may have sealed these rows as late before their writer reported the step.
      for (const [id, { seal, earliest }] of this.latePages) {
        if (seal >= clockStep.since && earliest >= clockStep.to) this.latePages.delete(id);
      }
    }
    for (const [id, found, digest] of amended) {
      if (this.pages.get(id) !== found) {
        this.findings.add(lostPageFinding(id, `had been altered when seal ${number} amended it`));
      }
      if (digest === null) this.pages.delete(id);
      else this.pages.set(id, digest);
    }
    if (number > (this.checkpoint?.seal ?? 0)) {
      this.amended.purged += statement.purged ?? 0;
      this.amended.forgotten += statement.forgotten ?? 0;
    }
    if (statement.followsCut) {
      const message =
        `Seals that had been made were gone at ${new Date(at).toISOString()}, before seal ${number}. ` +
        'After a restore or a failover, an admin can run "ostiary seals accept".';
      this.cuts.push(sealFinding('cut_back', number, message));
    }
    if (statement.accepts && isAuthentic) {
      this.acceptedAt = at;
      this.lastForeignSeal = undefined;
      this.cuts = [];
      this.latePages.clear();
    }
  }
}
