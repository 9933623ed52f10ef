// Erasing, forgetting, and what prevents them.

import { noParameters } from '../common.js';
import { accountParams, eraseQuery, erasure } from '../policy.js';
import { replayQuery } from '../replay.js';
import { taskCounts, taskCountsQuery } from '../tasks.js';
import {
  forgetBody,
  forgotten,
  member,
  memberParams,
  memberPatch,
  suspendedMembers,
} from '../leaving.js';
import { legalHold, legalHoldPage, legalHoldsQuery, legalHoldTerms, placedHold } from '../holds.js';
import { type Route } from './route.js';

export const LEAVING_ROUTES = {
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
    response: placedHold,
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
} as const satisfies Record<string, Route>;
