import { Paper, SimpleGrid } from '@mantine/core';
import { useQuery } from '@tanstack/react-query';
import { useParams } from 'react-router';
import { api } from '../api/client';
import { useRecordedOptions } from '../api/queries';
import { DialogButton } from '../components/dialog';
import { Card, Facts, Figure, Page } from '../components/layout';
import { Empty, Loaded } from '../components/states';
import { AccountLink, Aside, Name, Status, TextLink, Time } from '../components/text';
import { formatDuration, formatLatency, formatMoney, isNotFound, type CallView } from '../contract';
import { linkTo } from '../links';
import { RefreshButton } from '../lists/paged-list';
import { OUTCOME_LOOKS } from '../outcomes';
import { useSession } from '../session/session';
import { RefundDialog } from './call-dialogs';

function Charge({ call }: { call: CallView }) {
  const { unit } = useSession().gateway;
  const figures = [
    ['Cost', call.cost, call.costEstimated ? `${unit}, estimated` : unit],
    ['Paid by credits', call.credited, unit],
    ['Due', call.due, `${unit}, before any refund`],
    ['Refunded', call.refunded, unit],
  ] as const;
  return (
    <SimpleGrid cols={{ base: 2, sm: 4 }}>
      {figures.map(([label, amount, note]) => (
        <Paper key={label} px="md" py="sm">
          <Figure label={label} value={formatMoney(amount)} note={note} />
        </Paper>
      ))}
    </SimpleGrid>
  );
}

const nameOrNone = (name: string | null) => (name === null ? 'None' : <Name whole>{name}</Name>);

function Details({ call }: { call: CallView }) {
  const { may } = useSession();
  const { taskId } = call;
  const quantities = Object.entries(call.quantities ?? {}).map(([path, figure]) => (
    <div key={path}>
      <Name whole>{path}</Name>: {figure}
    </div>
  ));
  const caller = {
    Account: <AccountLink id={call.account} whole />,
    Subject: nameOrNone(call.subject),
    Client: nameOrNone(call.client),
    ...(call.clientName !== null && { 'The app calls itself': nameOrNone(call.clientName) }),
    'Key id or jti': nameOrNone(call.credential),
    Plan: nameOrNone(call.plan),
  };
  const work = {
    Skill: <Name whole>{`${call.skill}, in the pool ${call.pool}`}</Name>,
    Time: <Time at={call.at} />,
    Protocol: call.protocol,
    Duration: formatLatency(call.durationMs),
  };
  const result = {
    Outcome: (
      <>
        <Status {...OUTCOME_LOOKS[call.outcome]} />
        <Aside>{call.billable ? 'Billable' : 'Not billable'}</Aside>
      </>
    ),
    ...(call.rule && { Rule: <Name whole>{call.rule}</Name> }),
    Quantities: quantities.length > 0 ? quantities : 'None',
    Task:
      taskId && call.taskStored && may('getTask') ? (
        <TextLink to={linkTo.task(taskId)}>{taskId}</TextLink>
      ) : (
        nameOrNone(taskId)
      ),
  };
  return (
    <Card title="Details">
      <SimpleGrid cols={{ base: 1, sm: 3 }}>
        <Facts facts={caller} />
        <Facts facts={work} />
        <Facts facts={result} />
      </SimpleGrid>
    </Card>
  );
}

export function CallPage() {
  const { id = '' } = useParams();
  const { may, gateway } = useSession();
  const query = useQuery({
    ...useRecordedOptions(['call', id]),
    queryFn: ({ signal }) => api.call('getCall', { params: { id }, signal }),
  });
  const call = query.data;
  const actions = call && (
    <>
      <RefreshButton query={query} />
      {may('refundCall') && (
        <DialogButton
          isHidden={call.cost === '0' || call.refunded !== '0'}
          dialog={(onClose) => <RefundDialog call={call} onClose={onClose} />}
        >
          Refund
        </DialogButton>
      )}
    </>
  );
  return (
    <Page title="Call" about={<Name whole>{id}</Name>} actions={actions}>
      {isNotFound(query.error) ? (
        <Paper>
          <Empty
            title="There is no such call"
            about={`Check the id. The ledger keeps each call for ${formatDuration(gateway.retention.callsMs)}.`}
          />
        </Paper>
      ) : (
        <Loaded query={query}>
          {(found) => (
            <>
              <Charge call={found} />
              <Details call={found} />
            </>
          )}
        </Loaded>
      )}
    </Page>
  );
}
