import { Group, Stack, Text, VisuallyHidden } from '@mantine/core';
import type { ReactNode } from 'react';
import type { ChangeView } from '../../api/shared';
import { Aside, Name, Time } from '../../components/text';
import { describeWritten } from '../../limits/words';

const LABELS: Record<string, string> = {
  limits: 'Limits',
  grant: 'Grants pool',
  until: 'Ends',
  plan: 'Plan',
  planUntil: 'Plan ends',
  suspended: 'Suspended',
  erased: 'Tasks erased',
  contextId: 'Context',
  groupBy: 'Grouped by',
};
const TIMES = ['until', 'planUntil', 'from', 'to'];
// The reason and the account have places of their own in the row.
const SHOWN_ELSEWHERE = ['reason', 'account'];

function show(key: string, state: ChangeView['before']): ReactNode {
  if (state === null) return key === 'limits' ? 'no override' : '–';
  const value = state[key];
  if (key === 'limits') return describeWritten(value as string[]);
  if (TIMES.includes(key)) return value ? <Time at={value as string} style="minute" /> : 'never';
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

/** For a change, the fields that differ; for a read or an erasure, what was recorded. */
export function StateDiff({ change: { kind, action, before, after } }: { change: ChangeView }) {
  const isComparison = kind === 'write' && action !== 'tasks.erase';
  const comparable = (value: unknown) => JSON.stringify(value || null);
  const keys = Object.keys({ ...before, ...after }).filter((key) => {
    if (SHOWN_ELSEWHERE.includes(key) || (key === 'format' && after?.format === 'json'))
      return false;
    return !isComparison || comparable(before?.[key]) !== comparable(after?.[key]);
  });
  if (keys.length === 0 && isComparison) return <Aside>Saved with the same values</Aside>;
  return (
    <Stack gap={2}>
      {keys.map((key) => (
        <Line key={key} name={key}>
          {isComparison ? (
            <>
              <Text span inherit c="dimmed">
                {show(key, before)} <span aria-hidden>→</span>
              </Text>
              <VisuallyHidden> became</VisuallyHidden> <b>{show(key, after)}</b>
            </>
          ) : (
            show(key, after)
          )}
        </Line>
      ))}
    </Stack>
  );
}
