// What the gateway has recorded, and its feeds and seals.

import { z } from 'zod';
import { ROLES } from '../../roles.js';
import {
  call,
  callPage,
  callParams,
  callsQuery,
  refundBody,
  refundedCall,
  usagePage,
  usageQuery,
} from '../calls.js';
import { changePage, changesQuery } from '../changes.js';
import { noParameters } from '../common.js';
import {
  callFeed,
  changeFeed,
  feedQuery,
  webhookList,
  webhookParams,
  webhookTest,
} from '../events.js';
import {
  acceptanceBody,
  checkpoint,
  sealStatus,
  verification,
  verificationBody,
  verificationParams,
} from '../seals.js';
import { taskDetail, taskFileParams, taskPage, taskParams, tasksQuery } from '../tasks.js';
import { ADMIN_AND_BILLING, type Route } from './route.js';

export const RECORDS_ROUTES = {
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
} as const satisfies Record<string, Route>;
