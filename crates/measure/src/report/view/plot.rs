//! Line and bar plots as SVG. Each has its own legend and colours, so it can be used alone.

use super::axis::Axis;
use super::escaped;
use crate::report::stats::{Quantiles, median};
use common::table::figure;

/// Okabe and Ito's colours, which readers with colour blindness can tell apart.
const COLOURS: [&str; 7] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000"];
const GREY: &str = "#59636e";

/// Narrow enough that the text is still legible when a phone scales it down.
const WIDTH: f64 = 440.0;
const MARGIN: f64 = 10.0;
const LEFT: f64 = 60.0;
const RIGHT: f64 = WIDTH - 22.0;
const TOP: f64 = 38.0;
const BOTTOM: f64 = 210.0;
const WIDEST_BAR: f64 = 44.0;
const LEGEND_TOP: f64 = BOTTOM + 58.0;
const LEGEND_LINE: f64 = 18.0;

/// A p90 or p99 counts as a spike if it is over this many times the median of its own line.
const SPIKE: f64 = 2.0;

/// A generous mean width of a character, since SVG cannot measure or wrap text.
const CHAR_WIDTH: f64 = 6.8;

/// The most characters that fit on a line of the legend, and in the larger title.
const NAME_CHARS: usize = 56;
const TITLE_CHARS: usize = 48;

/// How a series is drawn.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Line,
    Dashes,
    Dots,
    Ring,
    /// A bar in each category. A point's x is its category's index.
    Bar,
}

/// Axes from zero, and what is drawn on them.
#[derive(Default)]
pub struct Plot {
    title: String,
    x_label: &'static str,
    y_label: &'static str,
    categories: Vec<String>,
    point_sets: Vec<PointSet>,
    legend: Vec<(String, &'static str, Mark)>,
}

struct PointSet {
    colour: &'static str,
    mark: Mark,
    points: Vec<Xy>,
}

/// A point, in the data's units or in pixels.
type Xy = (f64, f64);

/// A series' place in the order of colours, and its name in the legend.
type Subject<'a> = (usize, &'a str);

impl Plot {
    pub fn new(title: impl Into<String>, x_label: &'static str, y_label: &'static str) -> Self {
        Self { title: shortened(&title.into(), TITLE_CHARS), x_label, y_label, ..Self::default() }
    }

    /// Makes the x axis a row of names, for bars.
    pub fn with_categories(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { categories: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Draws points in the colour of `subject`, which the legend then names.
    ///
    /// Subjects past the last colour are left out, as they could not be distinguished.
    pub fn draw(&mut self, subject: Subject, mark: Mark, points: impl IntoIterator<Item = Xy>) {
        let ((index, name), points) = (subject, Vec::from_iter(points));
        let Some(&colour) = COLOURS.get(index) else {
            return self.explain("(the rest are in the tables only)", Mark::Dots);
        };
        if !points.is_empty() {
            if !self.legend.iter().any(|entry| entry.1 == colour) {
                let entry = (shortened(name, NAME_CHARS), colour, Mark::Bar);
                self.legend.insert(self.subjects(), entry);
            }
            self.point_sets.push(PointSet { colour, mark, points });
        }
    }

    /// Draws p50, p90 and p99 of times in microseconds, on an axis in milliseconds.
    pub fn draw_quantiles(&mut self, subject: Subject, bins: &[(f64, Quantiles)]) {
        for (index, mark) in [Mark::Line, Mark::Dashes, Mark::Dots].into_iter().enumerate() {
            let points = bins.iter().map(|(x, times)| (*x, times.values()[index] as f64 / 1e3));
            self.draw(subject, mark, points);
            self.explain(Quantiles::NAMES[index], mark);
        }
    }

    /// Says in the legend what a mark means, whatever its colour.
    pub fn explain(&mut self, meaning: &str, mark: Mark) {
        if !self.legend.iter().any(|entry| entry.0 == meaning) {
            self.legend.push((meaning.to_owned(), GREY, mark));
        }
    }

    /// Whether anything would show above the x axis.
    pub fn has_data(&self) -> bool {
        self.points().any(|(_, y)| y > 0.0)
    }

    /// How many of the legend's entries name a subject. They come before those that explain a mark.
    fn subjects(&self) -> usize {
        self.legend.iter().filter(|entry| entry.1 != GREY).count()
    }

    fn points(&self) -> impl Iterator<Item = Xy> {
        self.point_sets.iter().flat_map(|point_sets| point_sets.points.iter().copied())
    }

    /// The heights that the y axis must cover. A spike in p90 or p99 may run off the top, as a
    /// server's slow first steps would otherwise flatten the median's line.
    fn heights(&self) -> impl Iterator<Item = f64> {
        self.point_sets.iter().flat_map(|PointSet { mark, points, .. }| {
            let heights = points.iter().map(|&(_, y)| y);
            let usual = median(heights.clone()).filter(|&usual| usual > 0.0);
            let most = match (mark, usual) {
                (Mark::Dashes | Mark::Dots, Some(usual)) => SPIKE * usual,
                _ => f64::INFINITY,
            };
            heights.map(move |y| y.min(most))
        })
    }

    /// The place of each legend entry, flowing left to right. The marks start a line of their own.
    fn legend_places(&self) -> Vec<Xy> {
        let (mut x, mut y) = (MARGIN, LEGEND_TOP);
        let place = |(index, (name, ..)): (usize, &(String, _, _))| {
            let width = 40.0 + CHAR_WIDTH * name.chars().count() as f64;
            if x > MARGIN && (x + width > WIDTH || index == self.subjects()) {
                (x, y) = (MARGIN, y + LEGEND_LINE);
            }
            x += width;
            (x - width, y)
        };
        self.legend.iter().enumerate().map(place).collect()
    }

    pub fn svg(&self) -> String {
        let legend_places = self.legend_places();
        let height = legend_places.last().map_or(LEGEND_TOP, |&(_, y)| y) + 12.0;
        let title = escaped(&self.title);
        let mut svg = vec![format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{title}" font-family="system-ui, sans-serif" font-size="12" fill="{GREY}">
<rect width="100%" height="100%" rx="6" fill="#fff"/>"##
        )];
        let x_axis = match self.categories.len() {
            0 => Axis::covering(self.points().map(|(x, _)| x), 1.0, LEFT..RIGHT),
            many => Axis::of_categories(many, LEFT..RIGHT),
        };
        let y_axis = Axis::covering(self.heights(), 1e-6, BOTTOM..TOP);
        self.add_axes(&mut svg, &x_axis, &y_axis);
        self.add_points(&mut svg, &x_axis, &y_axis);
        // The title is drawn on a white band, which covers whatever ran off the top.
        let (right, bottom) = (WIDTH - MARGIN, TOP - 8.0);
        svg.push(format!(
            r##"<path d="M{MARGIN} 0H{right}V{bottom}H{MARGIN}" fill="#fff"/>
<text x="{MARGIN}" y="22" font-size="14" font-weight="600" fill="#1f2328">{title}</text>"##
        ));
        for ((name, colour, mark), (x, y)) in self.legend.iter().zip(legend_places) {
            let offsets: &[f64] = if *mark == Mark::Ring { &[9.0] } else { &[0.0, 18.0] };
            let sample: Vec<_> = offsets.iter().map(|offset| (x + offset, y - 4.0)).collect();
            svg.extend([mark_svg(*mark, colour, &sample), text_svg((x + 24.0, y), "start", name)]);
        }
        svg.join("\n") + "\n</svg>"
    }

    fn add_axes(&self, svg: &mut Vec<String>, x_axis: &Axis, y_axis: &Axis) {
        for (y, name) in y_axis.ticks() {
            let stroke = if y == BOTTOM { GREY } else { "#e6eaef" };
            svg.push(format!(r#"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="{stroke}"/>"#));
            svg.push(text_svg((LEFT - 6.0, y + 4.0), "end", &name));
        }
        let tick = |x, name: &str| text_svg((x, BOTTOM + 16.0), "middle", name);
        if let Some(longest) = self.categories.iter().map(String::len).max() {
            let room = (RIGHT - LEFT) / (CHAR_WIDTH * (longest + 1) as f64);
            let every = (self.categories.len() as f64 / room).ceil() as usize;
            let named = self.categories.iter().enumerate().step_by(every);
            svg.extend(named.map(|(index, name)| tick(x_axis.place(index as f64 + 0.5), name)));
        } else {
            svg.extend(x_axis.ticks().map(|(x, name)| tick(x, &name)));
        }
        svg.push(text_svg((LEFT.midpoint(RIGHT), BOTTOM + 35.0), "middle", self.x_label));
        let (y, label) = (TOP.midpoint(BOTTOM), text_svg((0.0, 0.0), "middle", self.y_label));
        svg.push(format!("<g transform=\"translate(14 {y}) rotate(-90)\">\n{label}\n</g>"));
    }

    fn add_points(&self, svg: &mut Vec<String>, x_axis: &Axis, y_axis: &Axis) {
        // A category's bars share up to four fifths of its width.
        let bars = self.point_sets.len() as f64;
        let bar_share = (0.8 / bars).min(WIDEST_BAR / (x_axis.place(1.0) - LEFT));
        for (index, PointSet { colour, mark, points }) in self.point_sets.iter().enumerate() {
            if *mark == Mark::Bar {
                for &(category, value) in points {
                    let start = category + 0.5 + bar_share * (index as f64 - bars / 2.0);
                    let [left, right] = [start, start + 0.92 * bar_share].map(|x| x_axis.place(x));
                    let (top, value) = (y_axis.place(value), figure(value));
                    svg.push(format!(
                        r#"<path d="M{left:.1} {BOTTOM}V{top:.1}H{right:.1}V{BOTTOM}" fill="{colour}"><title>{value}</title></path>"#
                    ));
                }
            } else {
                let mut places: Vec<_> =
                    points.iter().map(|&(x, y)| (x_axis.place(x), y_axis.place(y))).collect();
                // These marks have no dot, so one point alone would not show.
                if let (Mark::Dashes | Mark::Dots, &[(x, y)]) = (mark, &places[..]) {
                    places = vec![(x - 7.5, y), (x + 7.5, y)];
                }
                svg.push(mark_svg(*mark, colour, &places));
            }
        }
    }
}

/// Leaves out the middle of a long name, since paths differ at either end.
fn shortened(name: &str, most: usize) -> String {
    let characters = Vec::from_iter(name.chars());
    if characters.len() <= most {
        return name.to_owned();
    }
    let (start, end) = (&characters[..most / 2 - 1], &characters[characters.len() - most / 2..]);
    start.iter().chain(&['…']).chain(end).collect()
}

fn text_svg((x, y): Xy, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escaped(text))
}

fn mark_svg(mark: Mark, colour: &str, places: &[Xy]) -> String {
    let (line, dot) = match mark {
        Mark::Line => (r#"stroke-width="2""#, Some(r#"r="1.5""#)),
        Mark::Dashes => (r#"stroke-width="1.3" stroke-dasharray="6 3""#, None),
        Mark::Dots => (r#"stroke-width="1.3" stroke-dasharray="1.5 3""#, None),
        Mark::Ring => (r#"stroke-width="0""#, Some(r#"r="6""#)),
        Mark::Bar => (r#"stroke-width="9""#, None),
    };
    let (mut points, mut dots) = (String::new(), String::new());
    for (x, y) in places {
        points += &format!("{x:.1},{y:.1} ");
        dots.extend(dot.map(|size| format!(r#"<circle cx="{x:.1}" cy="{y:.1}" {size}/>"#)));
    }
    let polyline = format!(r#"<polyline {line} points="{points}"/>"#);
    format!(r#"<g fill="none" stroke="{colour}" stroke-width="2">{polyline}{dots}</g>"#)
}
