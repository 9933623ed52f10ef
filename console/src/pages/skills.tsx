import { Anchor, Button, Stack, Table, Text, Title } from '@mantine/core';
import { useState } from 'react';
import { api } from '../api/client';
import { useLive } from '../api/queries';
import { Dialog, type DialogProps } from '../components/dialog';
import { Card, Facts } from '../components/layout';
import { Json, LongText } from '../components/long-text';
import { ListPage } from '../lists/list-page';
import { Loaded } from '../components/states';
import { DataTable, FigureCell, figures } from '../components/table';
import { Aside, Name, Status, TextLink } from '../components/text';
import {
  countOf,
  describeCost,
  formatCount,
  formatDuration,
  formatLatency,
  HEALTHS,
  type Health,
  type ServiceSummary,
  type SkillDetail,
  type SkillSummary,
} from '../contract';
import { linkTo } from '../links';
import { FAILED, REFUSED, type Look } from '../outcomes';
import { useSession } from '../session/session';

const PERIOD = '1h';
const REFRESH_MS = 30_000;
const FIRST_SERVICES = 6;

const HEALTH_LOOKS: Record<Health, Look> = {
  unreachable: { label: 'Unreachable', color: 'red.7' },
  failing: { label: 'Failing', color: 'orange.6' },
  healthy: { label: 'Healthy', color: 'teal.6' },
  idle: { label: 'Idle', color: 'gray.5' },
};
const HEALTH_CHOICES = HEALTHS.map((value) => ({ value, label: HEALTH_LOOKS[value].label }));
const CHARGE_CHOICES = [{ value: 'true', label: 'Mostly estimated' }];

const HEALTH_AND_TRAFFIC = [
  { label: 'Health', width: 170 },
  ...['Calls', 'Refused', 'Failed'].map((label) => figures(label, 90)),
];
const SERVICE_COLUMNS = [
  { label: 'Service' },
  { label: 'Protocol', width: 90 },
  figures('Skills', 80),
  ...HEALTH_AND_TRAFFIC,
  figures('Running', 110),
];
const SKILL_COLUMNS = [
  { label: 'Skill' },
  { label: 'Pool', width: 130 },
  ...HEALTH_AND_TRAFFIC,
  figures('Rejected', 90),
  figures('p95', 110),
];

function ServiceRow({ service }: { service: ServiceSummary }) {
  const { id, protocol, skills, health, calls, refused, failed, inFlight, maxInFlight } = service;
  return (
    <Table.Tr>
      <Table.Td>
        <TextLink to={linkTo.skills({ service: id })}>
          <Name>{id}</Name>
        </TextLink>
      </Table.Td>
      <Table.Td>{protocol}</Table.Td>
      <FigureCell>{formatCount(skills)}</FigureCell>
      <Table.Td>
        <Status {...HEALTH_LOOKS[health]} />
        {skills > 1 && service.failingSkills > 0 && (
          <Aside>
            <TextLink to={linkTo.skills({ service: id, health: 'failing' })}>
              {countOf(service.failingSkills, 'skill')} failing
            </TextLink>
          </Aside>
        )}
        {service.mostlyEstimatedSkills > 0 && (
          <Aside>
            <TextLink to={linkTo.skills({ service: id, mostlyEstimated: 'true' })}>
              {formatCount(service.mostlyEstimatedSkills)} mostly estimated
            </TextLink>
          </Aside>
        )}
      </Table.Td>
      <FigureCell>{formatCount(calls)}</FigureCell>
      <FigureCell>{formatCount(refused)}</FigureCell>
      <FigureCell>{formatCount(failed)}</FigureCell>
      <FigureCell>
        {formatCount(inFlight)} of {formatCount(maxInFlight)}
      </FigureCell>
    </Table.Tr>
  );
}

function isInTrouble({ health, failingSkills, mostlyEstimatedSkills }: ServiceSummary): boolean {
  return (
    health === 'unreachable' || failingSkills + mostlyEstimatedSkills > 0 || health === 'failing'
  );
}

/** Worst first. Those in trouble always show, and of the others only a few until all are asked for. */
function Services({ services }: { services: ServiceSummary[] }) {
  const [isWhole, setWhole] = useState(false);
  const ranked = HEALTHS.flatMap((health) => services.filter((each) => each.health === health));
  const shown = isWhole
    ? ranked
    : ranked.filter((service, place) => place < FIRST_SERVICES || isInTrouble(service));
  const more = shown.length < ranked.length && (
    <Button variant="default" size="xs" onClick={() => setWhole(true)}>
      Show all {formatCount(ranked.length)}
    </Button>
  );
  return (
    <Card title="Services" aside={more} flush>
      <DataTable columns={SERVICE_COLUMNS}>
        {shown.map((service) => (
          <ServiceRow key={service.id} service={service} />
        ))}
      </DataTable>
    </Card>
  );
}

function Definition({ skill }: { skill: SkillDetail }) {
  const { title, description, cost, inputSchema, outputSchema } = skill;
  const { unit } = useSession().gateway;
  return (
    <div className="split">
      <Stack gap="xs" miw={0}>
        {title && !description?.startsWith(title) && <Text fw={600}>{title}</Text>}
        {description && <LongText text={description} />}
        <Title order={3}>Input schema</Title>
        {inputSchema ? (
          <div className="inset">
            <Json value={inputSchema} />
          </div>
        ) : (
          <Aside>None: the gateway passes on any text or data.</Aside>
        )}
        {outputSchema && (
          <>
            <Title order={3}>Output schema</Title>
            <div className="inset">
              <Json value={outputSchema} />
            </div>
          </>
        )}
      </Stack>
      <Facts
        facts={{
          Service: <Name whole>{`${skill.service} (${skill.protocol})`}</Name>,
          Pool: <Name whole>{skill.pool}</Name>,
          Cost: <span className="wrapped">{cost ? describeCost(cost, unit) : 'None'}</span>,
          'MCP tool': <Name whole>{skill.toolName}</Name>,
          Timeout: formatDuration(skill.timeoutMs),
          'Long work': skill.background ? 'Yes' : 'No',
          Failures: (
            <TextLink to={linkTo.tasks({ skill: skill.id, state: 'failed' })}>
              Failed tasks, with their causes
            </TextLink>
          ),
        }}
      />
    </div>
  );
}

function SkillDialog({ id, onClose }: DialogProps & { id: string }) {
  const query = useLive('getSkill', { params: { id } }, REFRESH_MS);
  return (
    <Dialog title={<Name whole>{id}</Name>} isWide onClose={onClose}>
      <Loaded query={query}>{(skill) => <Definition skill={skill} />}</Loaded>
    </Dialog>
  );
}

function SkillRow({ skill, onOpen }: { skill: SkillSummary; onOpen: () => void }) {
  const { id, title, description, pool, health, calls, refused, failed, p95Ms } = skill;
  const figure = (count: number, outcome?: string) => (
    <FigureCell>
      {count === 0 ? (
        0
      ) : (
        <TextLink to={linkTo.calls({ skill: id, outcome, from: PERIOD })}>
          {formatCount(count)}
        </TextLink>
      )}
    </FigureCell>
  );
  return (
    <Table.Tr>
      <Table.Td h={52}>
        <Anchor component="button" maw="100%" display="block" ta="start" onClick={onOpen}>
          <Name>{id}</Name>
        </Anchor>
        <Text size="xs" c="dimmed" truncate dir="auto">
          {title ?? description}
        </Text>
      </Table.Td>
      <Table.Td>
        <Name>{pool}</Name>
      </Table.Td>
      <Table.Td>
        <Status {...HEALTH_LOOKS[health]} />
        {skill.cutShort > 0 && <Aside>{formatCount(skill.cutShort)} cut short</Aside>}
        {skill.mostlyEstimated && <Aside>Charged mostly by estimate</Aside>}
      </Table.Td>
      {figure(calls)}
      {figure(refused, REFUSED)}
      {figure(failed, FAILED)}
      {figure(skill.rejected, 'rejected')}
      <FigureCell>{formatLatency(p95Ms)}</FigureCell>
    </Table.Tr>
  );
}

export function SkillsPage() {
  const { pools } = useSession().gateway;
  const [opened, setOpened] = useState<string>();
  return (
    <>
      <ListPage
        route="listSkills"
        title="Skills"
        about="What callers are offered, and how it did in the last hour. Open a skill to see its schemas."
        whenEmpty="Skills come from the configuration file and its lock."
        read={(query, signal) =>
          api.call('listSkills', { query: { ...query, from: PERIOD }, signal })
        }
        refreshMs={REFRESH_MS}
        limit={25}
        isByTime={false}
        summary={({ services }) => services.length > 0 && <Services services={services} />}
        filters={(page) => [
          { name: 'q', placeholder: 'Words in the id or description', width: 280, live: true },
          { name: 'service', label: 'Service', choices: page?.services.map(({ id }) => id) ?? [] },
          { name: 'pool', label: 'Pool', choices: pools },
          { name: 'health', label: 'Health', choices: HEALTH_CHOICES },
          { name: 'mostlyEstimated', label: 'Charges', choices: CHARGE_CHOICES },
        ]}
        columns={SKILL_COLUMNS}
        row={(skill) => <SkillRow skill={skill} onOpen={() => setOpened(skill.id)} />}
      >
        {(_filters, page) => page && <Aside>{countOf(page.total, 'skill')}</Aside>}
      </ListPage>
      {opened !== undefined && <SkillDialog id={opened} onClose={() => setOpened(undefined)} />}
    </>
  );
}
