import {
  ActionIcon,
  Badge,
  Button,
  Group,
  Popover,
  SegmentedControl,
  Stack,
  Text,
  useComputedColorScheme,
  useMantineColorScheme,
} from '@mantine/core';
import { useDidUpdate } from '@mantine/hooks';
import { notifications } from '@mantine/notifications';
import {
  IconAdjustmentsHorizontal,
  IconChartBar,
  IconChecklist,
  IconChevronDown,
  IconHistory,
  IconListDetails,
  IconLogout,
  IconMessages,
  IconMoon,
  IconPuzzle,
  IconShieldCheck,
  IconSun,
  IconUsers,
  IconWebhook,
} from '@tabler/icons-react';
import { useRef } from 'react';
import { Link, Navigate, Outlet, ScrollRestoration, useLocation } from 'react-router';
import { useLive } from '../api/queries';
import { Page } from '../components/layout';
import { Empty } from '../components/states';
import { Name } from '../components/text';
import { PAGES, ROLE_WORDS } from '../contract';
import { linkTo } from '../links';
import { signOut } from '../session/provider';
import { useSession } from '../session/session';
import { useZone, type Zone } from '../time';
import logo from './logo.svg';
import classes from './shell.module.css';

function SchemeToggle() {
  const { setColorScheme } = useMantineColorScheme();
  const other = useComputedColorScheme() === 'dark' ? 'light' : 'dark';
  return (
    <ActionIcon
      variant="default"
      size={34}
      aria-label={`Use the ${other} theme`}
      onClick={() => setColorScheme(other)}
    >
      {other === 'dark' ? <IconMoon size={17} /> : <IconSun size={17} />}
    </ActionIcon>
  );
}

function showFailure({ message }: Error): void {
  notifications.show({ message, color: 'red' });
}

function Preferences() {
  const { me, gateway } = useSession();
  const { zone, setZone } = useZone();
  return (
    <Group gap="xs">
      <SchemeToggle />
      <Popover position="bottom-end" width={280} shadow="md" trapFocus returnFocus>
        <Popover.Target>
          <Button variant="default" h={34} px="sm" rightSection={<IconChevronDown size={14} />}>
            {me.role[0]!.toUpperCase() + me.role.slice(1)}
          </Button>
        </Popover.Target>
        <Popover.Dropdown>
          <Stack gap="sm">
            <div>
              <Text size="sm" fw={600}>
                <Name>{me.name}</Name>
              </Text>
              <Text size="xs" c="dimmed">
                May {ROLE_WORDS[me.role].may}.
              </Text>
              <Text size="xs" c="dimmed">
                {gateway.name} (Ostiary {gateway.version})
              </Text>
            </div>
            <SegmentedControl<Zone>
              aria-label="Time zone"
              value={zone}
              onChange={setZone}
              data={[
                { value: 'local', label: 'Local time' },
                { value: 'utc', label: 'UTC' },
              ]}
            />
            <Button
              variant="default"
              leftSection={<IconLogout size={16} />}
              onClick={() => void signOut().catch(showFailure)}
            >
              Sign out
            </Button>
          </Stack>
        </Popover.Dropdown>
      </Popover>
    </Group>
  );
}

const WAITING = linkTo.approvals({ status: 'waiting' });
const COUNT_EVERY_MS = 15_000;

function WaitingCount() {
  const waiting = useLive('countApprovals', {}, COUNT_EVERY_MS).data?.waiting;
  if (!waiting) return null;
  return (
    <Badge size="sm" px={6} color="indigo.8" role="img" aria-label={`${waiting} waiting`}>
      {waiting > 99 ? '99+' : waiting}
    </Badge>
  );
}

const SECTIONS = [
  {
    label: 'Overview',
    to: PAGES.overview,
    covers: /^\/$/,
    Icon: IconChartBar,
    needs: 'listSkills',
  },
  { label: 'Skills', to: PAGES.skills, covers: /^\/skills/, Icon: IconPuzzle, needs: 'listSkills' },
  {
    label: 'Plans',
    to: PAGES.plans,
    covers: /^\/plans/,
    Icon: IconAdjustmentsHorizontal,
    needs: 'listPlans',
  },
  {
    label: 'Accounts',
    to: PAGES.accounts,
    covers: /^\/account/,
    Icon: IconUsers,
    needs: 'listAccounts',
  },
  {
    label: 'Calls',
    to: PAGES.calls,
    covers: /^\/calls/,
    Icon: IconListDetails,
    needs: 'listCalls',
  },
  { label: 'Tasks', to: PAGES.tasks, covers: /^\/tasks/, Icon: IconMessages, needs: 'listTasks' },
  {
    label: 'Rules',
    to: PAGES.rules,
    covers: /^\/rules/,
    Icon: IconShieldCheck,
    needs: 'listRules',
  },
  {
    label: 'Approvals',
    to: WAITING,
    covers: /^\/approvals/,
    Icon: IconChecklist,
    needs: 'listApprovals',
  },
  {
    label: 'Changes',
    to: PAGES.changes,
    covers: /^\/(changes|seals)/,
    Icon: IconHistory,
    needs: 'listChanges',
  },
  {
    label: 'Webhooks',
    to: PAGES.webhooks,
    covers: /^\/webhooks/,
    Icon: IconWebhook,
    needs: 'listWebhooks',
  },
] as const;

/** The page at this address, unless it is in a section that the operator's role may not use. */
function PermittedPage() {
  const { may, me } = useSession();
  const { pathname } = useLocation();
  const section = SECTIONS.find(({ covers }) => covers.test(pathname));
  if (!section || may(section.needs)) return <Outlet />;
  if (pathname === PAGES.overview) return <Navigate to={PAGES.accounts} replace />;
  const about = `The role ${me.role} may ${ROLE_WORDS[me.role].may}.`;
  return (
    <Page title={section.label}>
      <Empty title="Your role cannot open this page" about={about} />
    </Page>
  );
}

export function Shell() {
  const { may } = useSession();
  const { pathname } = useLocation();
  const main = useRef<HTMLElement>(null);
  const focusMain = () => main.current?.focus({ preventScroll: true });
  // As after a full page load, the keyboard starts from the top of the new page.
  useDidUpdate(focusMain, [pathname]);

  return (
    <>
      <header className={classes.header}>
        <Button className={classes.skip} onClick={focusMain}>
          Skip to content
        </Button>
        <Group className={classes.column} mih={56} gap="md">
          <Group gap={8}>
            <img src={logo} alt="" width={26} height={26} />
            <Text fw={700}>Ostiary</Text>
          </Group>
          <Group component="nav" aria-label="Pages" gap={2} mr="auto">
            {SECTIONS.filter(({ needs }) => may(needs)).map(({ label, to, covers, Icon }) => (
              <Link
                key={to}
                to={to}
                className={classes.link}
                aria-current={covers.test(pathname) ? 'page' : undefined}
              >
                <Icon size={17} aria-hidden />
                {label}
                {to === WAITING && <WaitingCount />}
              </Link>
            ))}
          </Group>
          <Preferences />
        </Group>
      </header>
      <main ref={main} tabIndex={-1} className={`${classes.column} ${classes.main}`}>
        <PermittedPage />
      </main>
      {/* Every typed address has the same key, and would open where the last was scrolled to. */}
      <ScrollRestoration getKey={({ key, pathname }) => key + pathname} />
    </>
  );
}
