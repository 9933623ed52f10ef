import type { AgentUpdate } from '../../wire/a2a/shapes.js';
import type { Report } from '../billing/quantities.js';
import { tokensInParts } from '../billing/token-estimate.js';
import type { UsageMeter } from '../billing/usage-meter.js';
import type { AgentHandle, AgentTask } from './agent-task.js';

type Figures = NonNullable<AgentHandle['figures']>;

/** An agent replaces an entry such as `metadata.usage` whole, and keeps the entries beside it. */
const entryOf = ({ steps }: Report): string => steps.slice(0, 2).join('.');

/**
 * Meters one turn of an agent's task. A whole task repeats the figures and artifacts that it was
 * given before, in this turn or an earlier one, and none of them may be charged twice.
 */
export class TurnUsage {
  /** What the agent's stored task may show when the next turn opens. */
  readonly figures: Figures;
  private readonly tokensByArtifact = new Map<string | undefined, number>();

  constructor(
    private readonly meter: UsageMeter,
    private readonly task: AgentTask,
    private readonly earlier: Figures = { inTask: {}, inUpdates: {} },
  ) {
    this.figures = structuredClone(earlier);
  }

  /** Takes an update that the task has applied, and the JSON that it was read from. */
  read(update: AgentUpdate, json: unknown): void {
    const reports = this.meter.reportsIn(json);
    const remembered = update.isWhole ? this.figures.inTask : this.figures.inUpdates;
    for (const { quantity, figure } of reports) remembered[quantity] = figure;

    const own = update.isWhole ? this.withoutRepeats(reports) : reports;
    // While the task runs, every piece is counted, so that a repeat can be told from new output.
    const counted = this.task.isRunning ? this.newTokensIn(update) : undefined;
    this.meter.record(own, () => counted ?? this.newTokensIn(update));
  }

  private withoutRepeats(reports: Report[]): Report[] {
    const { inTask, inUpdates } = this.earlier;
    const changed = reports.filter(
      ({ quantity, figure }) => figure !== inTask[quantity] && figure !== inUpdates[quantity],
    );
    const changedEntries = new Set(changed.map(entryOf));
    return reports.filter((report) => changedEntries.has(entryOf(report)));
  }

  private newTokensIn({ artifacts = [], append }: AgentUpdate): number {
    let added = tokensInParts(this.task.closingWords);
    for (const artifact of artifacts) {
      if (!append && !this.task.isNew(artifact)) continue;
      const before = this.tokensByArtifact.get(artifact.artifactId) ?? 0;
      const tokens = tokensInParts(artifact.parts);
      const total = append ? before + tokens : Math.max(before, tokens);
      this.tokensByArtifact.set(artifact.artifactId, total);
      added += total - before;
    }
    return added;
  }
}
