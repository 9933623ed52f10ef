import { Button, SegmentedControl, Table } from '@mantine/core';
import { useSessionStorage } from '@mantine/hooks';
import { useRef, useState } from 'react';
import { useLive } from '../../api/queries';
import { Card, Page } from '../../components/layout';
import { Empty, Loaded } from '../../components/states';
import { DataTable, FigureCell, figures } from '../../components/table';
import { Aside, Name, Status, TextLink, Time } from '../../components/text';
import { describeScope, formatCount, type RuleView } from '../../contract';
import { PERIODS } from '../../limits/replay-panel';
import { linkTo } from '../../links';
import type { Look } from '../../outcomes';
import { RuleEditor } from './rule-editor';

const REFRESH_MS = 30_000;

const LOOKS: Record<RuleView['action'], Look> = {
  deny: { label: 'Deny', color: 'red.7' },
  approve: { label: 'Approve', color: 'yellow.7' },
  mask: { label: 'Mask', color: 'indigo.5' },
};

const COLUMNS = [
  { label: 'Rule', width: 200 },
  { label: 'Action', width: 110 },
  { label: 'What it takes' },
  figures('Fired', 200),
  { label: 'Draft', width: 140 },
];

function RuleRow({ rule, onEdit }: { rule: RuleView; onEdit: () => void }) {
  const { name, action, fired, lastFiredAt } = rule;
  return (
    <Table.Tr>
      <Table.Td>
        <Name>{name}</Name>
        {action === 'approve' && (
          <Aside>
            <TextLink to={linkTo.approvals({ rule: name })}>Its requests</TextLink>
          </Aside>
        )}
      </Table.Td>
      <Table.Td>
        <Status {...LOOKS[action]} />
      </Table.Td>
      <Table.Td>
        <Name whole>{describeScope(rule)}</Name>
      </Table.Td>
      <FigureCell>
        {formatCount(fired)}
        {lastFiredAt && (
          <Aside>
            last <Time at={lastFiredAt} style="recent" />
          </Aside>
        )}
      </FigureCell>
      <Table.Td>
        <Button variant="default" size="xs" aria-label={`Edit a copy of ${name}`} onClick={onEdit}>
          Edit a copy
        </Button>
      </Table.Td>
    </Table.Tr>
  );
}

export function RulesPage() {
  const [from, setFrom] = useState('24h');
  // A draft outlasts a visit to one of its matches. It stays in this tab, and out of the address.
  const [draft, setDraft] = useSessionStorage({
    key: 'rule-draft',
    defaultValue: '',
    getInitialValueInEffect: false,
  });
  const field = useRef<HTMLTextAreaElement>(null);
  const query = useLive('listRules', { query: { from } }, REFRESH_MS);
  const edit = (yaml: string): void => {
    setDraft(yaml);
    field.current?.focus();
  };
  const periods = (
    <SegmentedControl
      aria-label="Period to count"
      size="xs"
      data={PERIODS}
      value={from}
      onChange={setFrom}
    />
  );
  return (
    <Page title="Rules" about="What is refused, held for approval or masked.">
      <Card title="In force" aside={periods} flush>
        <Loaded query={query}>
          {({ rules }) =>
            rules.length === 0 ? (
              <Empty title="No rules" about="Write one below, and try it on the stored tasks." />
            ) : (
              <DataTable columns={COLUMNS}>
                {rules.map((rule) => (
                  <RuleRow key={rule.name} rule={rule} onEdit={() => edit(rule.yaml)} />
                ))}
              </DataTable>
            )
          }
        </Loaded>
      </Card>
      <RuleEditor draft={draft} onDraft={setDraft} field={field} />
    </Page>
  );
}
