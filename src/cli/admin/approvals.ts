import { describeApp } from '../../contract/phrases/grants.js';
import type { ApprovalSummary, ApprovalView } from '../../contract/schemas/index.js';
import { partsAsText } from '../../contract/tasks/files.js';
import {
  cautionsAbout,
  sectionsOf,
  withUnseenEscaped,
  type OutlineLine,
} from '../../contract/tasks/held-request.js';
import { ExactNumber, stringifyJson } from '../../platform/json/json.js';
import { facts, table } from '../table.js';
import { print, prose } from '../terminal.js';
import { group } from './toolkit/command.js';
import { listCommand } from './toolkit/list-command.js';
import { routeCommand } from './toolkit/route-command.js';
import { fromNow, untilPhrase, zonedTime } from './toolkit/times.js';

const PREVIEW_LENGTH = 60;
const EXAMPLE_ID = '6f1c0a52-8d3e-4b7a-9c41-2e5d7f90ab13';

const PURGED = 'Its content is no longer stored.';

const exactly = (value: unknown) => (value instanceof ExactNumber ? value.literal : undefined);

/** A value's later lines begin with a bar, so that they cannot pass for other fields. */
function linesOf({ depth, label, value = '' }: OutlineLine): string[] {
  const indent = '  '.repeat(depth + 1);
  const [first, ...rest] = withUnseenEscaped(`${label}: ${value}`).split('\n');
  return [indent + first!, ...rest.map((line) => `${indent}  │ ${line}`)];
}

function preview({ parts }: ApprovalView): string {
  if (!parts) return '';
  const text = partsAsText(parts, (data) => stringifyJson(data)).replace(/\s+/g, ' ');
  return text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH).toWellFormed()}…` : text;
}

const whoseOf = ({ account, subject }: ApprovalSummary): string =>
  subject === account ? account : `${subject} of ${account}`;

const list = listCommand({
  usage: 'list',
  summary: 'List requests for approval, newest first.',
  examples: ['ostiary approvals --status waiting'],
  route: 'listApprovals',
  flags: {
    status: ['--status <statuses>', 'only those with this status'],
    account: ['--account <id>', 'only this account'],
    subject: ['--subject <id>', 'only this person or program'],
    skill: ['--skill <id>', 'only this skill'],
    rule: ['--rule <name>', 'only those that this rule holds'],
  },
  noun: 'requests',
  show: ({ items }) =>
    print(
      table(items, [
        { title: 'ID', cell: ({ id }) => id },
        { title: 'STATUS', cell: ({ status }) => status },
        { title: 'ASKED', cell: ({ createdAt }) => fromNow(createdAt) },
        { title: 'BY', cell: whoseOf },
        { title: 'SKILL', cell: ({ skill }) => skill },
        { title: 'RULE', cell: ({ rule }) => rule },
        { title: 'REQUEST', cell: preview },
      ]),
    ),
});

const show = routeCommand({
  usage: 'show <id>',
  summary: 'Show a request in full.',
  examples: [`ostiary approvals show ${EXAMPLE_ID}`],
  route: 'getApproval',
  show(approval) {
    const { decidedAt, decidedBy, client, clientName, parts } = approval;
    const summary = facts([
      ['Status', approval.status],
      ['Asked', zonedTime(approval.createdAt)],
      ['Expires', zonedTime(approval.expiresAt)],
      ['By', whoseOf(approval)],
      ['App', client && clientName ? describeApp({ client, clientName }) : (client ?? undefined)],
      ['Skill', approval.skill],
      ['Rule', approval.rule],
      ['Task', approval.taskId ?? undefined],
      ['Decided', decidedAt ? `${zonedTime(decidedAt)}, by ${decidedBy}` : undefined],
      ['Reason', approval.reason ?? undefined],
    ]);
    const sections = sectionsOf(approval, exactly);
    const request = sections.flatMap(({ title, fields }) => [title, ...fields.flatMap(linesOf)]);
    print(summary, parts ? request : [PURGED], prose(...cautionsAbout(approval, sections)));
  },
});

const approve = routeCommand({
  usage: 'approve <id>',
  summary: 'Let a waiting request run, once.',
  examples: [`ostiary approvals approve ${EXAMPLE_ID} --reason "ticket 4521"`],
  route: 'approveApproval',
  show(approval) {
    const who = `${whoseOf(approval)} may send this request to ${approval.skill} once`;
    print(prose(`Approved: ${who}, ${untilPhrase(approval.expiresAt)}.`));
  },
});

const deny = routeCommand({
  usage: 'deny <id>',
  summary: 'Refuse a waiting request. Its caller is shown the reason.',
  examples: [`ostiary approvals deny ${EXAMPLE_ID} --reason "already refunded"`],
  route: 'denyApproval',
  show: (approval) => print(prose(`Denied. ${whoseOf(approval)} is told so on asking again.`)),
});

export const addApprovalsCommand = group(
  'approvals',
  'List, approve and deny the requests that rules hold.',
  [list, show, approve, deny],
);
