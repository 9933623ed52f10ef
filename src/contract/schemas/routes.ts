import { z } from 'zod';
import { ROLES, type Role } from '../roles.js';
import { gatewayInfo, me, reload } from './about.js';
import {
  approval,
  approvalCount,
  approvalPage,
  approvalParams,
  approvalsQuery,
  approvalSummary,
  decisionBody,
} from './approvals.js';
import {
  call,
  callPage,
  callParams,
  callsQuery,
  refundBody,
  refundedCall,
  usagePage,
  usageQuery,
} from './calls.js';
import { changePage, changesQuery } from './changes.js';
import { noParameters, reasonQuery } from './common.js';
import { creditBody, creditChange, creditList, creditParams, creditsQuery } from './credits.js';
import {
  callFeed,
  changeFeed,
  feedQuery,
  webhookList,
  webhookParams,
  webhookTest,
} from './events.js';
import { grantPage, grantsQuery } from './grants.js';
import {
  keyBody,
  keyPage,
  keyParams,
  keysQuery,
  newKey,
  revocation,
  rotatedKey,
  rotationBody,
} from './keys.js';
import {
  account,
  accountPage,
  accountParams,
  accountPatch,
  accountPoolParams,
  accountsQuery,
  dropOverrideQuery,
  eraseQuery,
  erasure,
  overrideBody,
  plan,
  planPage,
  planParams,
  planPoolParams,
  plansQuery,
} from './policy.js';
import { replayBody, replayQuery, replayResult } from './replay.js';
import {
  checkRulesBody,
  ruleList,
  rulesCheck,
  rulesQuery,
  rulesTrial,
  tryRulesBody,
} from './rules.js';
import {
  acceptanceBody,
  checkpoint,
  sealStatus,
  verification,
  verificationBody,
  verificationParams,
} from './seals.js';
import { skillDetail, skillPage, skillParams, skillsQuery } from './skills.js';
import {
  taskCounts,
  taskCountsQuery,
  taskDetail,
  taskFileParams,
  taskPage,
  taskParams,
  tasksQuery,
} from './tasks.js';
import {
  forgetBody,
  forgotten,
  member,
  memberParams,
  memberPatch,
  suspendedMembers,
} from './leaving.js';
import { legalHold, legalHoldPage, legalHoldsQuery, legalHoldTerms } from './holds.js';

export const ADMIN_BASE_PATH = '/admin/v1';

/** Routing, the role check, validation, the OpenAPI document and the client all read this. */
export interface Route {
  method: 'GET' | 'PUT' | 'PATCH' | 'POST' | 'DELETE';
  path: string;
  summary: string;
  /** Who may use it. Without this, only admins may, and auditors too if it is a GET. */
  roles?: readonly Role[];
  /** For a role that may send only some of the body's fields, those fields. */
  fieldsFor?: Partial<Record<Role, readonly string[]>>;
  /** Its reply has an ETag and, if it is a write, it takes If-Match. */
  isTagged?: true;
  /** It answers with a file, so its `response` is empty. */
  isDownload?: true;
  params?: z.ZodObject;
  query: z.ZodObject;
  body?: z.ZodType;
  response: z.ZodObject;
}

export function rolesOf({ method, roles }: Route): readonly Role[] {
  return roles ?? (method === 'GET' ? ['admin', 'auditor'] : ['admin']);
}

/** For the reference and the OpenAPI document. */
export function describeRoles(route: Route): string {
  const described = rolesOf(route).map((role) => {
    const fields = route.fieldsFor?.[role];
    return fields ? `${role} (only ${fields.join(', ')})` : role;
  });
  return `Roles: ${described.join(', ')}.`;
}

const ADMIN_AND_BILLING = ['admin', 'billing'] as const;

const decision = {
  method: 'POST',
  params: approvalParams,
  query: noParameters,
  body: decisionBody,
  response: approvalSummary,
} as const;

const planOverride = {
  path: '/plans/{plan}/pools/{pool}',
  isTagged: true,
  params: planPoolParams,
  response: plan,
} as const;

const accountOverride = {
  path: '/accounts/{id}/pools/{pool}',
  roles: ADMIN_AND_BILLING,
  isTagged: true,
  params: accountPoolParams,
  response: account,
} as const;

export const ROUTES = {
  getMe: {
    method: 'GET',
    path: '/me',
    summary: 'The operator that the token speaks for',
    roles: ROLES,
    query: noParameters,
    response: me,
  },
  getGateway: {
    method: 'GET',
    path: '/gateway',
    summary: 'The configured plans, pools, skills and retention',
    roles: ROLES,
    query: noParameters,
    response: gatewayInfo,
  },
  reload: {
    method: 'POST',
    path: '/reload',
    summary: 'Make every replica read its configuration again; 409 unless all did',
    query: reasonQuery,
    response: reload,
  },
  listSkills: {
    method: 'GET',
    path: '/skills',
    summary: 'Services and skills, with their health and recent traffic',
    query: skillsQuery,
    response: skillPage,
  },
  getSkill: {
    method: 'GET',
    path: '/skills/{id}',
    summary: 'A skill, with its schemas',
    params: skillParams,
    query: noParameters,
    response: skillDetail,
  },
  listPlans: {
    method: 'GET',
    path: '/plans',
    summary: "Each plan's limits in force, and where each comes from",
    roles: ROLES,
    query: plansQuery,
    response: planPage,
  },
  getPlan: {
    method: 'GET',
    path: '/plans/{plan}',
    summary: "One plan's limits in force and overrides",
    roles: ROLES,
    isTagged: true,
    params: planParams,
    query: noParameters,
    response: plan,
  },
  setPlanOverride: {
    ...planOverride,
    method: 'PUT',
    summary: "Set a plan's override",
    query: noParameters,
    body: overrideBody,
  },
  deletePlanOverride: {
    ...planOverride,
    method: 'DELETE',
    summary: "Drop a plan's overrides on a pool",
    query: dropOverrideQuery,
  },
  listAccounts: {
    method: 'GET',
    path: '/accounts',
    summary: 'Accounts, with their plans, overrides and use',
    roles: ROLES,
    query: accountsQuery,
    response: accountPage,
  },
  getAccount: {
    method: 'GET',
    path: '/accounts/{id}',
    summary: "An account's plan, overrides and use of each limit",
    roles: ROLES,
    isTagged: true,
    params: accountParams,
    query: noParameters,
    response: account,
  },
  updateAccount: {
    method: 'PATCH',
    path: '/accounts/{id}',
    summary: 'Assign a plan, suspend or resume',
    roles: ADMIN_AND_BILLING,
    fieldsFor: { billing: ['plan', 'planUntil', 'renewsOn', 'reason'] },
    isTagged: true,
    params: accountParams,
    query: noParameters,
    body: accountPatch,
    response: account,
  },
  setAccountOverride: {
    ...accountOverride,
    method: 'PUT',
    summary: "Set an account's override",
    query: noParameters,
    body: overrideBody,
  },
  deleteAccountOverride: {
    ...accountOverride,
    method: 'DELETE',
    summary: "Drop an account's overrides on a pool",
    query: dropOverrideQuery,
  },
  listCredits: {
    method: 'GET',
    path: '/accounts/{id}/credits',
    summary: "An account's balance and its credits, newest first",
    roles: ROLES,
    params: accountParams,
    query: creditsQuery,
    response: creditList,
  },
  addCredits: {
    method: 'POST',
    path: '/accounts/{id}/credits',
    summary: "Add credits to an account's monthly total budget",
    roles: ADMIN_AND_BILLING,
    params: accountParams,
    query: noParameters,
    body: creditBody,
    response: creditChange,
  },
  voidCredits: {
    method: 'DELETE',
    path: '/accounts/{id}/credits/{credit}',
    summary: 'Void what is left of one addition of credits',
    roles: ADMIN_AND_BILLING,
    params: creditParams,
    query: reasonQuery,
    response: creditChange,
  },
  eraseTasks: {
    method: 'DELETE',
    path: '/accounts/{id}/tasks',
    summary: "Erase an account's or a subject's content",
    params: accountParams,
    query: eraseQuery,
    response: erasure,
  },
  listSuspendedMembers: {
    method: 'GET',
    path: '/accounts/{id}/suspended-members',
    summary: "An account's suspended members",
    params: accountParams,
    query: noParameters,
    response: suspendedMembers,
  },
  updateMember: {
    method: 'PATCH',
    path: '/accounts/{id}/members/{subject}',
    summary: 'Suspend or resume one member',
    params: memberParams,
    query: noParameters,
    body: memberPatch,
    response: member,
  },
  forget: {
    method: 'POST',
    path: '/accounts/{id}/forget',
    summary: 'Erase an account or a member, and replace its ids with pseudonyms',
    params: accountParams,
    query: replayQuery,
    body: forgetBody,
    response: forgotten,
  },
  listLegalHolds: {
    method: 'GET',
    path: '/legal-holds',
    summary: 'The legal holds, by account',
    query: legalHoldsQuery,
    response: legalHoldPage,
  },
  placeLegalHold: {
    method: 'PUT',
    path: '/accounts/{id}/legal-hold',
    summary: "Keep an account's or a subject's records from the purge and from erasure",
    params: accountParams,
    query: noParameters,
    body: legalHoldTerms.optional(),
    response: legalHold,
  },
  releaseLegalHold: {
    method: 'DELETE',
    path: '/accounts/{id}/legal-hold',
    summary: 'Release a legal hold',
    params: accountParams,
    query: legalHoldTerms,
    response: legalHold,
  },
  countTasks: {
    method: 'GET',
    path: '/task-counts',
    summary: 'What erasing a subject or an account would remove, by account',
    query: taskCountsQuery,
    response: taskCounts,
  },
  listApprovals: {
    method: 'GET',
    path: '/approvals',
    summary: 'The requests that rules hold for approval, newest first',
    query: approvalsQuery,
    response: approvalPage,
  },
  countApprovals: {
    method: 'GET',
    path: '/approval-count',
    summary: 'How many requests are waiting for approval',
    query: noParameters,
    response: approvalCount,
  },
  getApproval: {
    method: 'GET',
    path: '/approvals/{id}',
    summary: 'One request for approval',
    params: approvalParams,
    query: noParameters,
    response: approval,
  },
  approveApproval: {
    ...decision,
    path: '/approvals/{id}/approve',
    summary: 'Let a waiting request run once, when its caller sends it again',
  },
  denyApproval: {
    ...decision,
    path: '/approvals/{id}/deny',
    summary: 'Refuse a waiting request; its caller is shown the reason',
  },
  listKeys: {
    method: 'GET',
    path: '/keys',
    summary: 'API keys, newest first, with their status and last use',
    query: keysQuery,
    response: keyPage,
  },
  createKey: {
    method: 'POST',
    path: '/keys',
    summary: 'Make an API key, which only this reply shows',
    query: noParameters,
    body: keyBody,
    response: newKey,
  },
  rotateKey: {
    method: 'POST',
    path: '/keys/{id}/rotate',
    summary: 'Replace a key; the old one ends after the overlap',
    params: keyParams,
    query: noParameters,
    body: rotationBody,
    response: rotatedKey,
  },
  revokeKey: {
    method: 'DELETE',
    path: '/keys/{id}',
    summary: 'Revoke a key, a grant, or a local token by its jti',
    params: keyParams,
    query: reasonQuery,
    response: revocation,
  },
  listGrants: {
    method: 'GET',
    path: '/grants',
    summary: 'What customers have allowed their apps to do, newest first',
    query: grantsQuery,
    response: grantPage,
  },
  listCalls: {
    method: 'GET',
    path: '/calls',
    summary: 'The ledger',
    roles: ROLES,
    query: callsQuery,
    response: callPage,
  },
  getCall: {
    method: 'GET',
    path: '/calls/{id}',
    summary: 'One row of the ledger',
    roles: ROLES,
    params: callParams,
    query: noParameters,
    response: call,
  },
  refundCall: {
    method: 'POST',
    path: '/calls/{id}/refund',
    summary: "Give a call's charge back, once, to where it was paid from",
    roles: ADMIN_AND_BILLING,
    params: callParams,
    query: noParameters,
    body: refundBody,
    response: refundedCall,
  },
  listTasks: {
    method: 'GET',
    path: '/tasks',
    summary: 'List or search the stored tasks',
    query: tasksQuery,
    response: taskPage,
  },
  getTask: {
    method: 'GET',
    path: '/tasks/{id}',
    summary: 'A stored task, whole',
    params: taskParams,
    query: noParameters,
    response: taskDetail,
  },
  getTaskFile: {
    method: 'GET',
    path: '/tasks/{id}/files/{number}',
    summary: 'One file of a stored task, as a download',
    isDownload: true,
    params: taskFileParams,
    query: noParameters,
    response: z.object({}),
  },
  getUsage: {
    method: 'GET',
    path: '/usage',
    summary: 'Calls, billable calls, refusals and latency',
    roles: ROLES,
    query: usageQuery,
    response: usagePage,
  },
  listChanges: {
    method: 'GET',
    path: '/changes',
    summary: 'Who changed, read, searched or exported what',
    query: changesQuery,
    response: changePage,
  },
  feedCalls: {
    method: 'GET',
    path: '/feed/calls',
    summary: 'The calls that have ended or been refused since `after`, oldest first',
    roles: ROLES,
    query: feedQuery,
    response: callFeed,
  },
  feedChanges: {
    method: 'GET',
    path: '/feed/changes',
    summary: 'The changes and reads since `after`, oldest first',
    query: feedQuery,
    response: changeFeed,
  },
  listWebhooks: {
    method: 'GET',
    path: '/webhooks',
    summary: "Each webhook's backlog and last error",
    query: noParameters,
    response: webhookList,
  },
  testWebhook: {
    method: 'POST',
    path: '/webhooks/{name}/test',
    summary: 'Send a signed test event, and say how its receiver answered',
    params: webhookParams,
    query: noParameters,
    response: webhookTest,
  },
  getSeals: {
    method: 'GET',
    path: '/seals',
    summary: 'Show when the records were last sealed and verified',
    query: noParameters,
    response: sealStatus,
  },
  acceptSeals: {
    method: 'POST',
    path: '/seals/accept',
    summary: 'Vouch for the seals so far, after a change of the secret or a restore',
    query: noParameters,
    body: acceptanceBody,
    response: sealStatus,
  },
  getCheckpoint: {
    method: 'GET',
    path: '/checkpoint',
    summary: 'Get a signed digest of the records so far',
    query: noParameters,
    response: checkpoint,
  },
  startVerification: {
    method: 'POST',
    path: '/verifications',
    summary: 'Start to check the records against their seals',
    roles: ['admin', 'auditor'],
    query: noParameters,
    body: verificationBody,
    response: verification,
  },
  getVerification: {
    method: 'GET',
    path: '/verifications/{id}',
    summary: 'Show how far a verification has got, or what it found',
    params: verificationParams,
    query: noParameters,
    response: verification,
  },
  listRules: {
    method: 'GET',
    path: '/rules',
    summary: 'List the rules in force, with how often each has fired',
    query: rulesQuery,
    response: ruleList,
  },
  checkRules: {
    method: 'POST',
    path: '/rules/check',
    summary: 'Find the mistakes in some rules',
    roles: ['admin', 'auditor'],
    query: z.strictObject({}),
    body: checkRulesBody,
    response: rulesCheck,
  },
  tryRules: {
    method: 'POST',
    path: '/rules/try',
    summary: 'Run some rules over the stored tasks, to see what they would have caught',
    roles: ['admin', 'auditor'],
    query: replayQuery,
    body: tryRulesBody,
    response: rulesTrial,
  },
  replay: {
    method: 'POST',
    path: '/replay',
    summary: 'Estimate from the ledger what an override would have done',
    roles: ROLES,
    query: replayQuery,
    body: replayBody,
    response: replayResult,
  },
} as const satisfies Record<string, Route>;

/** A route's path, query or body, once it has passed its schema. */
export type Parsed<Name extends keyof typeof ROUTES, Part extends 'params' | 'query' | 'body'> =
  (typeof ROUTES)[Name] extends Record<Part, infer Schema extends z.ZodType>
    ? z.output<Schema>
    : undefined;

export type RouteName = keyof typeof ROUTES;

function endpointOf(route: Route) {
  const { method, path, response } = route;
  const required = Object.keys(response.shape).filter(
    (key) => !(response.shape[key] instanceof z.ZodOptional),
  );
  return { method, path: ADMIN_BASE_PATH + path, roles: rolesOf(route), replyKeys: required };
}
export type Endpoints = Record<RouteName, ReturnType<typeof endpointOf>>;

/** What the client needs of ROUTES, as plain data, which the console's build copies in. */
export const ENDPOINTS = Object.fromEntries(
  Object.entries(ROUTES).map(([name, route]) => [name, endpointOf(route)]),
) as Endpoints;
