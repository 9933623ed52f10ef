import { Injectable } from '@nestjs/common';
import { isSubscribed } from '../../catalog/file/webhook-schema.js';
import { Database } from '../../platform/database/database.js';
import type { GatewayError } from '../../platform/errors.js';
import { stringifyJson, weigh } from '../../platform/json/json.js';
import { fairConnections } from '../../platform/database/fair-connections.js';
import { ApprovalStore } from '../../rules/approvals/approval-store.js';
import { keepsContent, type Call } from '../call.js';
import { heldByRule, notAllowed } from '../refusals.js';
import { ownMetadata } from '../retry-key.js';
import type { Screening } from './screening.js';

const LEAST_WAITING_BYTES = 16 * 2 ** 20;

/**
 * Builds the error for a rule's refusal. An `approve` rule also gets its request for approval
 * stored.
 */
@Injectable()
export class RuleRefusals {
  private readonly connections = fairConnections(2);
  private readonly approvals: ApprovalStore;

  constructor(database: Database) {
    this.approvals = new ApprovalStore(database.prisma);
  }

  async errorFor({ caller, attempt }: Call, screening: Screening): Promise<GatewayError> {
    const { message, approvalKey: requestKey } = screening;
    const rule = screening.rule!;
    if (requestKey === undefined) return notAllowed(rule);

    const { memory, snapshot } = caller;
    const { account, subject, client, skill, taskId } = attempt;
    const open = await memory.withPermit(this.connections, () =>
      this.approvals.findOpen(account, requestKey),
    );
    if (open) return heldByRule(rule, open);

    const content = { parts: message.parts, metadata: ownMetadata(message) };
    const body = await memory.workOn(weigh(content), () => stringifyJson(content));
    const isAnnounced = isSubscribed(snapshot, 'approval.requested');
    const request = { account, subject, client, skill, taskId, requestKey, body, isAnnounced };
    const isAwaited = !keepsContent(caller, skill);
    const maxBytes = Math.max(LEAST_WAITING_BYTES, 4 * snapshot.limits.requestBytes);
    const added = await memory.withPermit(this.connections, () =>
      this.approvals.add({ ...request, rule: rule.name, isAwaited }, maxBytes),
    );
    return heldByRule(rule, added);
  }
}
