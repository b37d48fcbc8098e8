// Tables that search, sort and page: PagedList has the broker do it, and LocalList does it here.
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { ApiError } from "../api/client";
import { useResource } from "../api/poll";
import type { Paged } from "../api/types";
import { count } from "../lib/format";
import { route, updateQuery } from "../lib/route";
import { useStore } from "../lib/store";
import { withQuery } from "../lib/url";
import { Button, Search } from "./controls";
import { Empty, Loaded } from "./layout";
import { type Columns, type Order, Table } from "./table";

const pageSize = 50;
/** A local list this short needs no search box. */
const fewRows = 8;

interface View extends Order {
  search: string;
  page: number;
}

interface Props<Row> {
  /** In the plural: "queues". */
  noun: string;
  columns: Columns<Row>;
  rowKey: (row: Row) => unknown;
  /** What to do about an empty list. */
  hint?: ComponentChildren;
}

interface Viewed {
  view: View;
  onView: (change: Partial<View>) => void;
}

function Pager({ total, view: { page }, onView }: Viewed & { total: number }): VNode {
  if (total <= pageSize) return <span class="muted">{count(total)} in all</span>;
  return (
    <div class="row">
      <span class="muted">
        {count((page - 1) * pageSize + 1)}–{count(Math.min(page * pageSize, total))} of {count(total)}
      </span>
      <Button disabled={page <= 1} onClick={() => onView({ page: page - 1 })}>
        Previous
      </Button>
      <Button disabled={page * pageSize >= total} onClick={() => onView({ page: page + 1 })}>
        Next
      </Button>
    </div>
  );
}

function Listing<Row>(props: Props<Row> & Viewed & { rows: Row[]; total: number; toolbar: boolean }): VNode {
  const { noun, rows, view, onView } = props;
  return (
    <>
      {props.toolbar && (
        <div class="toolbar">
          <Search noun={noun} value={view.search} onChange={(search) => onView({ search, page: 1 })} />
          <Pager total={props.total} view={view} onView={onView} />
        </div>
      )}
      {rows.length > 0 ? (
        <Table
          columns={props.columns}
          rows={rows}
          rowKey={props.rowKey}
          order={view}
          onOrder={(order) => onView({ ...order, page: 1 })}
        />
      ) : (
        <Empty title={`No ${noun}`}>{view.search ? `Nothing matches “${view.search}”.` : props.hint}</Empty>
      )}
    </>
  );
}

/** Keeps its search, order and page in the URL, so a page has room for one. */
export function PagedList<Row>({
  url,
  sortedBy = "name",
  ...props
}: Props<Row> & { url: string; sortedBy?: string }): VNode {
  const { query } = useStore(route);
  const view: View = {
    search: query.search ?? "",
    sort: query.sort ?? sortedBy,
    descending: query.descending === "true",
    page: Number(query.page) || 1,
  };
  const { search: name, sort, descending, page } = view;
  const polled = useResource<Paged<Row>>(
    withQuery(url, { page, page_size: pageSize, name, sort, sort_reverse: descending }),
  );

  // The API refuses a page past the end, which is where a shrinking list leaves us.
  const pastTheEnd = page > 1 && polled.error instanceof ApiError && polled.error.status === 400;
  useEffect(() => {
    if (pastTheEnd) updateQuery({ page: undefined });
  }, [pastTheEnd]);

  return (
    <Loaded from={polled}>
      {({ items, filtered_count }) => (
        <Listing {...props} rows={items} total={filtered_count} view={view} onView={updateQuery} toolbar />
      )}
    </Loaded>
  );
}

function compareBy({ sort, descending }: Order): (a: unknown, b: unknown) => number {
  const keys = sort.split(".");
  const field = (row: unknown): string | number =>
    (keys.reduce((value, key) => Object(value)[key], row) ?? 0) as string | number;
  return (a, b) => (Number(field(a) > field(b)) - Number(field(a) < field(b))) * (descending ? -1 : 1);
}

/** Searches in the rows' keys. */
export function LocalList<Row>({ rows, ...props }: Props<Row> & { rows: Row[] }): VNode {
  const [view, setView] = useState<View>({ search: "", sort: "", descending: false, page: 1 });
  const matching = useMemo(() => {
    const wanted = view.search.toLowerCase();
    const found = rows.filter((row) => String(props.rowKey(row)).toLowerCase().includes(wanted));
    return view.sort ? found.sort(compareBy(view)) : found;
  }, [rows, view]);
  const page = Math.max(1, Math.min(view.page, Math.ceil(matching.length / pageSize)));
  return (
    <Listing
      {...props}
      rows={matching.slice((page - 1) * pageSize, page * pageSize)}
      total={matching.length}
      view={{ ...view, page }}
      onView={(change) => setView((previous) => ({ ...previous, ...change }))}
      toolbar={rows.length > fewRows || view.search !== ""}
    />
  );
}
