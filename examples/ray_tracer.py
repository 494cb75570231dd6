"""Ray-trace a list of spheres, planes and meshes, and write the picture as a PPM file.

    python examples/ray_tracer.py [FILE] [--width 640]

Each shape is defined once, as a dataclass. The kernel picks its code with `cunest::visit`.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import cunest as cn

Triple: TypeAlias = tuple[cn.f32, cn.f32, cn.f32]
Floats: TypeAlias = NDArray[np.float64]


@dataclass
class Material:
    colour: Triple
    mirror: cn.f32 = 0
    checks: Triple | None = None


@dataclass
class Sphere:
    centre: Triple
    radius: cn.f32
    material: Material


@dataclass
class Plane:
    normal: Triple
    distance: cn.f32
    material: Material


@dataclass
class Mesh:
    vertices: list[Triple]
    triangles: list[tuple[cn.i32, cn.i32, cn.i32]]
    material: Material


Shape: TypeAlias = Sphere | Plane | Mesh

SOURCE = """
struct Vec {
    float x, y, z;
    __device__ Vec(float x, float y, float z) : x(x), y(y), z(z) {}
    __device__ Vec(const float (&v)[3]) : Vec(v[0], v[1], v[2]) {}
};
__device__ Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ Vec operator*(float k, Vec a) { return {k * a.x, k * a.y, k * a.z}; }
__device__ Vec operator-(Vec a, Vec b) { return a + -1 * b; }
__device__ float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ Vec unit(Vec a) { return rsqrtf(dot(a, a)) * a; }
__device__ Vec cross(Vec a, Vec b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

struct Ray { Vec from, along; };
struct Hit {
    float distance = 1e30f;
    Vec normal{0, 0, 0};
    const Material* material = nullptr;

    __device__ void offer(float at, Vec facing, const Material& of) {
        if (at > 1e-3f && at < distance) *this = {at, facing, &of};
    }
};

__device__ void meet(Ray ray, const Sphere& s, Hit& hit) {
    const Vec away = ray.from - s.centre;
    const float b = dot(away, ray.along), square = b * b - dot(away, away) + s.radius * s.radius;
    if (square < 0) return;
    const float at = -b - sqrtf(square);
    hit.offer(at, away + at * ray.along, s.material);
}

__device__ void meet(Ray ray, const Plane& p, Hit& hit) {
    const float at = (p.distance - dot(p.normal, ray.from)) / dot(p.normal, ray.along);
    hit.offer(at, p.normal, p.material);
}

__device__ void meet(Ray ray, const Mesh& m, Hit& hit) {
    for (const auto& [i, j, k] : m.triangles) {
        const Vec a = Vec(m.vertices[i]) - ray.from, b = Vec(m.vertices[j]) - ray.from,
                  c = Vec(m.vertices[k]) - ray.from, normal = cross(b - a, c - a);
        const float u = dot(cross(a, b), ray.along), v = dot(cross(b, c), ray.along),
                    w = dot(cross(c, a), ray.along);
        if ((u < 0) == (v < 0) && (v < 0) == (w < 0))
            hit.offer(dot(normal, a) / dot(normal, ray.along), normal, m.material);
    }
}

using Scene = cunest::vector<cunest::variant<Sphere, Plane, Mesh>>;

__device__ Hit nearest(const Scene& scene, Ray ray) {
    Hit hit;
    for (const auto& shape : scene) cunest::visit([&](auto& s) { meet(ray, s, hit); }, shape);
    return hit;
}

__global__ void render(const Scene& scene, cunest::ndarray<unsigned char, 3>& picture,
                       cunest::ndarray<float, 2>& depth) {
    const size_t pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= depth.size()) return;
    const int height = depth.shape(0), width = depth.shape(1);
    const int row = pixel / width, column = pixel % width;
    const Vec sun = unit({-1, 2, -1});
    const float x = column + 0.5f - width / 2.0f, y = height / 2.0f - row - 0.5f;
    Ray ray{{0, 0, 0}, unit({x, y, float(width)})};
    Vec light{0, 0, 0};
    float share = 1;
    for (int bounce = 0; bounce < 4 && share > 0; ++bounce) {
        const Hit hit = nearest(scene, ray);
        if (hit.material == nullptr) {
            light = light + share * (Vec(0.8f, 0.9f, 1) - ray.along.y * Vec(0.7f, 0.5f, 0.1f));
            break;
        }
        if (bounce == 0) depth(row, column) = hit.distance;
        const Material& material = *hit.material;
        const Vec at = ray.from + hit.distance * ray.along;
        const Vec normal = unit(dot(hit.normal, ray.along) < 0 ? hit.normal : -1 * hit.normal);
        const bool is_odd = int(floorf(at.x) + floorf(at.z)) % 2;
        const Vec colour = material.checks && is_odd ? *material.checks : material.colour;
        const float lit = nearest(scene, {at, sun}).material ? 0 : fmaxf(dot(normal, sun), 0);
        light = light + share * (1 - material.mirror) * (0.2f + 0.8f * lit) * colour;
        share *= material.mirror;
        ray = {at, ray.along - 2 * dot(ray.along, normal) * normal};
    }
    const float channels[] = {light.x, light.y, light.z};
    for (int k = 0; k < 3; ++k) picture(row, column, k) = 255 * sqrtf(fminf(channels[k], 1));
}"""


def make_scene() -> list[Shape]:
    corners = [(0.9, -1, 5.4), (2.5, -1, 5.9), (2.0, -1, 7.5), (0.4, -1, 7.0), (1.45, 0.9, 6.45)]
    sides = [(at, (at + 1) % 4, 4) for at in range(4)]
    return [
        Plane((0, 1, 0), -1, Material((0.8, 0.8, 0.8), 0.1, checks=(0.1, 0.1, 0.15))),
        Sphere((-1.3, 0, 6), 1, Material((0.9, 0.9, 0.9), mirror=0.8)),
        Sphere((0, -0.6, 4.2), 0.4, Material((0.8, 0.05, 0.05), mirror=0.1)),
        Mesh(list(corners), sides, Material((0.9, 0.6, 0.1), mirror=0.2)),
    ]


def distances_in_numpy(shape: Shape, rays: Floats) -> list[Floats]:
    """From the origin along each ray, to each surface of the shape. A miss is NaN or negative."""
    if isinstance(shape, Plane):
        return [shape.distance / (rays @ shape.normal)]
    if isinstance(shape, Sphere):
        middle = rays @ shape.centre
        return [middle - np.sqrt(middle**2 - np.dot(shape.centre, shape.centre) + shape.radius**2)]
    # A ray meets a triangle if it is a sum of the corners with no negative weight.
    corners = np.array(shape.vertices)[np.array(shape.triangles)]
    weights = [rays @ np.linalg.inv(each) for each in corners]
    return [np.where(each.min(-1) >= 0, 1 / each.sum(-1), np.nan) for each in weights]


def depth_in_numpy(scene: list[Shape], height: int, width: int) -> Floats:
    y, x = np.mgrid[:height, :width] + 0.5
    rays = np.stack([x - width / 2, height / 2 - y, np.full(x.shape, width)], -1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        found = np.array([each for shape in scene for each in distances_in_numpy(shape, rays)])
    nearest = np.where(found > 0, found, np.inf).min(0)
    return np.where(np.isfinite(nearest), nearest, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path, default=Path("scene.ppm"))
    parser.add_argument("--width", type=int, default=640)
    args = parser.parse_args()
    if args.width < 16:
        parser.error("--width must be 16 or more")
    width, height, scene = args.width, args.width * 3 // 4, make_scene()

    module = cn.Module(SOURCE, types=[Shape])
    with (
        cn.to_device(scene, list[Shape]) as shapes,
        cn.zeros(cn.u8, (height, width, 3)) as picture,
        cn.zeros(cn.f32, (height, width)) as depth,
    ):
        module.kernels.render.forall(height * width)(shapes, picture, depth)
        args.file.write_bytes(b"P6 %d %d 255\n" % (width, height) + picture.to_host().tobytes())
        agrees = np.isclose(depth.to_host(), depth_in_numpy(scene, height, width), rtol=1e-3)

    # A ray that grazes an edge may fall on either side of it.
    if agrees.mean() < 0.999:
        sys.exit(f"The depth of {(~agrees).sum():,} pixels differs from NumPy's.")
    print(f"{args.file}: {width} by {height} on {cn.backend()}. The depths agree with NumPy's.")


if __name__ == "__main__":
    main()
