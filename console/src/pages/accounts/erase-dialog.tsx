import { Checkbox, Loader, Radio, Stack, Text, TextInput } from '@mantine/core';
import { useDebouncedValue } from '@mantine/hooks';
import { useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { api } from '../../api/client';
import { WriteDialog, type DialogProps } from '../../components/dialog';
import { Notice } from '../../components/notice';
import { Name } from '../../components/text';
import { countOf, describeErasable, type TaskCount } from '../../contract';

/** What would be erased: of the account, or of the subject in every account. */
function useCounts(account: string, subject: string | undefined, isWanted: boolean) {
  const [settled] = useDebouncedValue(subject, 250);
  const query = subject === undefined ? { account } : { subject };
  return useQuery({
    queryKey: ['countTasks', query],
    queryFn: async ({ signal }) => (await api.call('countTasks', { query, signal })).accounts,
    enabled: isWanted && settled === subject,
    gcTime: 0,
  });
}

interface CountsProps {
  id: string;
  counts: TaskCount[];
  chosen: string[];
  onChoose: (accounts: string[]) => void;
}

function SubjectCounts({ id, counts, chosen, onChoose }: CountsProps) {
  const others = counts.filter(({ account }) => account !== id);
  if (counts.length === 0) {
    return (
      <Notice tone="warning" title="No account has a stored task of this subject">
        Check the id: it must be exact, in the same case.
      </Notice>
    );
  }
  return (
    <>
      {others.length > 0 && (
        <Notice tone="warning">
          This subject has {others.length === counts.length && 'nothing in this account, but has '}
          tasks in {countOf(others.length, 'other account')}. Only the accounts that you tick are
          erased.
        </Notice>
      )}
      <Checkbox.Group label="Erase its tasks in" value={chosen} onChange={onChoose}>
        <Stack gap="xs" mt="xs">
          {counts.map((count) => (
            <Checkbox
              key={count.account}
              value={count.account}
              label={
                <>
                  <Name whole>{count.account}</Name>: {describeErasable(count)}
                </>
              }
            />
          ))}
        </Stack>
      </Checkbox.Group>
    </>
  );
}

export function EraseDialog({ id, onClose }: DialogProps & { id: string }) {
  const [scope, setScope] = useState<string | null>(null);
  const [typed, setTyped] = useState('');
  const [ticked, setTicked] = useState([id]);
  const subject = scope === 'subject' ? typed.trim() : undefined;
  // An empty subject must never widen into the whole account.
  const isNamed = scope !== null && subject !== '';
  const { data, error } = useCounts(id, subject, isNamed);
  const counts = isNamed ? data : undefined;
  const accounts = (counts ?? [])
    .map(({ account }) => account)
    .filter((account) => subject === undefined || ticked.includes(account));

  async function erase(reason: string | undefined) {
    let total = 0;
    for (const [done, account] of accounts.entries()) {
      const request = { params: { id: account }, query: { subject, reason } };
      const { erased } = await api.call('eraseTasks', request).catch((error: Error) => {
        if (done === 0) throw error;
        const before = `${countOf(total, 'task')} in ${countOf(done, 'account')}`;
        throw new Error(`Erased ${before}, and then: ${error.message}`);
      });
      total += erased;
    }
    const where = accounts.length > 1 ? ` in ${countOf(accounts.length, 'account')}` : '';
    const left = counts!.length - accounts.length;
    const rest = left > 0 ? ` The subject still has tasks in ${countOf(left, 'account')}.` : '';
    return `Erased ${countOf(total, 'task')}${where}.${rest}`;
  }

  return (
    <WriteDialog
      title="Erase stored conversations?"
      action="Erase for good"
      isDestructive
      disabled={accounts.length === 0}
      about={id}
      write={erase}
      onClose={onClose}
    >
      <Text size="sm">
        This deletes what its callers asked and what came back, and <b>cannot be undone</b>. The
        ledger of calls, which holds no content, stays. Backups are not reached.
      </Text>
      <div className="fields">
        <Radio.Group label="What to erase" value={scope} onChange={setScope}>
          <Stack gap="xs" mt="xs">
            <Radio data-autofocus value="account" label="Every task of this account" />
            <Radio value="subject" label="Only the tasks of one person or program" />
          </Stack>
        </Radio.Group>
        {scope === 'subject' && (
          <TextInput
            label="Subject"
            placeholder="Exact id"
            dir="auto"
            value={typed}
            onChange={(event) => {
              setTyped(event.target.value);
              setTicked([id]);
            }}
          />
        )}
      </div>
      {isNamed && error && (
        <Notice tone="bad" title="The tasks could not be counted">
          {error.message}
        </Notice>
      )}
      {isNamed && !counts && !error && <Loader size="sm" role="status" aria-label="Counting" />}
      {counts && subject !== undefined && (
        <SubjectCounts id={id} counts={counts} chosen={ticked} onChoose={setTicked} />
      )}
      {counts && subject === undefined && (
        <Notice tone="info">
          {counts[0] ? `This erases ${describeErasable(counts[0])}.` : 'It has no stored tasks.'}
        </Notice>
      )}
    </WriteDialog>
  );
}
