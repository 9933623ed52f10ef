// What a recorded change or read holds, field by field.

import { Group, Stack, Text } from '@mantine/core';
import type { ReactNode } from 'react';
import { Aside, Became, Name, Time } from '../../components/text';
import {
  describeWritten,
  fileEntries,
  formatMoney,
  type Action,
  type ChangeView,
} from '../../contract';
import { useSession } from '../../session/session';

const LABELS: Record<string, string> = {
  inForce: 'In force',
  inForceByPool: 'In force',
  limits: 'Override',
  beneath: 'Beneath it',
  planBeneath: 'Then',
  grant: 'Grants pool',
  until: 'Ends',
  plan: 'Plan',
  planUntil: 'Plan ends',
  suspended: 'Suspended',
  renewsOn: 'Renews on',
  retention: 'Retention',
  erased: 'Tasks erased',
  revoked: 'Credentials revoked',
  renamed: 'Rows renamed',
  credited: 'To credits',
  due: 'Off the bill',
  contextId: 'Context',
  groupBy: 'Grouped by',
  replacedBy: 'Replaced by',
  replacementUntil: 'That ends',
};
const TIMES = ['until', 'planUntil', 'replacementUntil', 'from', 'to'];
const AMOUNTS = ['amount', 'balance', 'voided', 'refunded', 'credited', 'due'];
// These record what was done, and have no state from before.
const DEEDS: Action[] = [
  'tasks.erase',
  'account.forget',
  'config.reload',
  'credits.add',
  'credits.void',
  'call.refund',
  'approval.approve',
  'approval.deny',
];
// The reason and the account have places of their own in the row.
const SHOWN_ELSEWHERE = ['reason', 'account'];

function describeInForce(written: string[]): string {
  return written.length > 0 ? describeWritten(written) : 'no access';
}

function describePools(pools: Record<string, string[]>): string {
  const each = Object.entries(pools).map(
    ([pool, written]) => `${describeInForce(written)} in ${pool}`,
  );
  return each.join('; ') || 'no access';
}

function Money({ amount }: { amount: string }) {
  return formatMoney(amount, useSession().gateway.unit);
}

function show(key: string, state: ChangeView['before']): ReactNode {
  const value = state?.[key];
  if (key === 'limits') return value ? describeWritten(value as string[]) : 'no override';
  if (key === 'beneath') return show('limits', (value ?? null) as ChangeView['before']);
  if (key === 'inForce') return describeInForce(value as string[]);
  if (key === 'inForceByPool') return describePools(value as Record<string, string[]>);
  const hasNoOverride = state === null || ('inForce' in state && !('limits' in state));
  if (value === undefined && hasNoOverride && key !== 'planBeneath') return '–';
  if (TIMES.includes(key)) return value ? <Time at={value as string} style="minute" /> : 'never';
  if (AMOUNTS.includes(key)) return <Money amount={value as string} />;
  if (key === 'grant' || key === 'suspended') return value ? 'yes' : 'no';
  if (value === null || value === undefined) return 'not assigned';
  return <Name whole>{[value].flat().map(String).join(', ')}</Name>;
}

export function Line({ name, children }: { name: string; children: ReactNode }) {
  return (
    <Group gap="xs" wrap="nowrap" align="baseline">
      <Text size="xs" c="dimmed" w={76} flex="none">
        {LABELS[name] ?? name.charAt(0).toUpperCase() + name.slice(1)}
      </Text>
      <div className="wrapped">{children}</div>
    </Group>
  );
}

/** For a change, the fields that differ; for a read or one of DEEDS, what was recorded. */
export function StateDiff({ change: { kind, action, before, after } }: { change: ChangeView }) {
  const isComparison = kind === 'write' && !DEEDS.includes(action);
  const comparable = (value: unknown) => JSON.stringify(value || null);
  const recorded = { ...before, ...after };
  // The limits in force come first. A change to a whole account records them for each pool.
  const inForce = ['inForceByPool', 'inForce'].filter((key) => key in recorded).slice(0, 1);
  const others = Object.keys(recorded).filter((key) => !key.startsWith('inForce'));
  const keys = [...inForce, ...others].filter((key) => {
    if (SHOWN_ELSEWHERE.includes(key) || (key === 'format' && after?.format === 'json'))
      return false;
    return !isComparison || comparable(before?.[key]) !== comparable(after?.[key]);
  });
  // A new override needs no "before" value, as the line of the limits in force shows what it
  // replaced.
  const isAdded = (key: string) => inForce.length > 0 && before?.[key] === undefined;
  if (after === null && DEEDS.includes(action)) return <Aside>Unfinished</Aside>;
  if (keys.length === 0 && isComparison && after) return <Aside>Saved with the same values</Aside>;
  return (
    <Stack gap={2}>
      {keys.map((key) => (
        <Line key={key} name={key}>
          {isComparison && !isAdded(key) ? (
            <Became
              from={
                <Text span inherit c="dimmed">
                  {show(key, before)}
                </Text>
              }
              to={show(key, after)}
            />
          ) : (
            show(key, after)
          )}
        </Line>
      ))}
    </Stack>
  );
}

export function FileDiff({ change }: { change: ChangeView }) {
  const more = Number(change.after?.more ?? 0);
  return (
    <Stack gap={2}>
      {fileEntries(change, describeWritten).map(({ name, from, to }) => (
        <div key={name} className="wrapped">
          <Text span size="xs" c="dimmed" mr="xs" miw={76} display="inline-block">
            <Name whole>{name}</Name>
          </Text>
          <Became
            from={
              <Text span inherit c="dimmed">
                {from}
              </Text>
            }
            to={to}
          />
        </div>
      ))}
      {more > 0 && <Aside>And {more} more</Aside>}
    </Stack>
  );
}
