import { Button, CopyButton, Group, Progress, Stack, Text, Textarea } from '@mantine/core';
import { useDebouncedValue } from '@mantine/hooks';
import { keepPreviousData, skipToken, useQuery, useQueryClient } from '@tanstack/react-query';
import { useState, type RefObject } from 'react';
import { api } from '../../api/client';
import { Card } from '../../components/layout';
import { Notice } from '../../components/notice';
import { countOf, describeTrial } from '../../contract';
import { TrialResult } from './trial-result';

const TYPING_PAUSE_MS = 350;
const NOT_STARTED = { tasks: 0, fraction: 0 };

const EXAMPLES = {
  Deny: `- name: no-passwords
  when: text.lowerAscii().contains("password")
  then: deny
  message: Leave passwords out of requests.
`,
  Approve: `- name: deletions
  when: skill.destructive
  then: approve
`,
  Mask: `- name: personal-data
  mask: [card, email, secret]
`,
};

function useProblems(yaml: string): string[] {
  const [paused] = useDebouncedValue(yaml.trim() && yaml, TYPING_PAUSE_MS);
  const { data, error } = useQuery({
    queryKey: ['checkRules', paused],
    queryFn: paused
      ? ({ signal }) => api.call('checkRules', { body: { yaml: paused }, signal })
      : skipToken,
    placeholderData: keepPreviousData,
  });
  if (!paused) return [];
  return error ? [error.message] : (data?.problems ?? []);
}

/** A trial runs only when it is asked for, because it reads every task and is recorded. */
function useTrial(yaml: string) {
  const client = useQueryClient();
  const [progress, setProgress] = useState(NOT_STARTED);
  const queryKey = ['tryRules', yaml];
  const query = useQuery({
    queryKey,
    queryFn: ({ signal }) => {
      setProgress(NOT_STARTED);
      // Only the examples are shown, so the record need not name more tasks than those.
      return api.tryRules({ yaml, limit: 10 }, setProgress, signal);
    },
    enabled: false,
    gcTime: 0,
  });
  return { query, progress, stop: () => void client.cancelQueries({ queryKey }) };
}

interface RuleEditorProps {
  draft: string;
  onDraft: (draft: string) => void;
  field: RefObject<HTMLTextAreaElement | null>;
}

export function RuleEditor({ draft, onDraft, field }: RuleEditorProps) {
  const problems = useProblems(draft);
  const { query, progress, stop } = useTrial(draft);
  const isUsable = draft.trim() !== '' && problems.length === 0;
  const examples = (
    <Group gap="xs">
      <Text size="xs" c="dimmed">
        Add an example:
      </Text>
      {Object.entries(EXAMPLES).map(([label, yaml]) => (
        <Button
          key={label}
          variant="default"
          size="xs"
          onClick={() => onDraft(draft.trim() ? `${draft.trimEnd()}\n${yaml}` : yaml)}
        >
          {label}
        </Button>
      ))}
    </Group>
  );
  return (
    <>
      <Card title="Try a rule" aside={examples}>
        <Stack gap="sm">
          <Textarea
            ref={field}
            label="Rules, in YAML"
            description="Nothing changes here. To put a rule in force, copy it under rules in the configuration file, and reload."
            autosize
            minRows={6}
            spellCheck={false}
            styles={{ input: { fontFamily: 'var(--mantine-font-family-monospace)' } }}
            value={draft}
            onChange={({ target }) => onDraft(target.value)}
          />
          {problems.length > 0 && (
            <Notice tone="bad" title={countOf(problems.length, 'mistake')}>
              {problems.map((problem) => (
                <div key={problem}>{problem}</div>
              ))}
            </Notice>
          )}
          <Group gap="xs">
            {query.isFetching ? (
              <Button variant="default" onClick={stop}>
                Stop
              </Button>
            ) : (
              <Button disabled={!isUsable} onClick={() => void query.refetch()}>
                Try on stored tasks
              </Button>
            )}
            <CopyButton value={draft}>
              {({ copied, copy }) => (
                <Button variant="default" disabled={!isUsable} onClick={copy}>
                  {copied ? 'Copied' : 'Copy the YAML'}
                </Button>
              )}
            </CopyButton>
            <Text size="sm" c="dimmed" role="status">
              {query.isFetching && `Trying: ${countOf(progress.tasks, 'task')} so far`}
              {!query.isFetching && query.data && describeTrial(query.data)}
            </Text>
          </Group>
          {query.isFetching && (
            <Progress aria-label="Trial progress" value={progress.fraction * 100} />
          )}
          {query.error && problems.length === 0 && (
            <Notice tone="bad">{query.error.message}</Notice>
          )}
        </Stack>
      </Card>
      {!query.isFetching &&
        query.data?.rules.map((rule) => <TrialResult key={rule.name} rule={rule} />)}
    </>
  );
}
